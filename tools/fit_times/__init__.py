"""Fits the estimate of kernel times to others' measurements on silicon. docs/time.md lists those, and the command."""
