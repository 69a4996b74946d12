"""ttc's dialects. Nothing here imports torch or ttnn."""
