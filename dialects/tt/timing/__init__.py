"""Estimates of how long a kernel takes on one chip, in nanoseconds. docs/time.md says how far to trust them."""
