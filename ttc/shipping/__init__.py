"""Saves a program as a folder, and loads it without the model's source."""
