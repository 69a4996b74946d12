"""Passes that remove work: dead and repeated ops, data movement, and what need not be in a loop."""
