"""Typing cells: the built-in network, and the models that users train."""
