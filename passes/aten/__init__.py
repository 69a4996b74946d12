"""Passes over the aten dialect, before conversion."""
