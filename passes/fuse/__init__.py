"""Passes that make one ttnn call of several. Unlike the other passes, they name the ops that they match."""
