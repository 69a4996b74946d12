"""Runs emitted programs: the devices, and the weights that stay on them."""
