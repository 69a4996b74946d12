"""What the passes are written with: the rule driver, and the builder of new ops."""
