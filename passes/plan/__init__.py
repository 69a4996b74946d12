"""Passes that choose how each op runs: its layout, memory, precision and kernel settings."""
