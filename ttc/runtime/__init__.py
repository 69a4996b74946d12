"""Runs emitted programs: the devices, and the weights and tensors that stay on them."""
