"""The questions that passes ask a tt op, so that they need not know its class."""
