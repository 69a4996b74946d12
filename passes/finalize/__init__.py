"""Passes that give a legal module the form in which it runs."""
