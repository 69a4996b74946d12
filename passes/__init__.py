"""ttc's passes. Nothing here imports torch or ttnn."""
