"""The ways in: `torch.compile`, `ttc.compile` and Hugging Face."""
