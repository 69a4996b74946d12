"""From PyTorch's graphs to the aten dialect."""
