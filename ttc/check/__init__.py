"""`ttc check`: runs a model, compares it with eager PyTorch, and says what it found."""
