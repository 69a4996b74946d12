"""What compiled models cost."""
