"""The ways in: `torch.compile`, `ttc.compile`, `ttc.to_device` and Hugging Face."""
