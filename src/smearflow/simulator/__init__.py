"""Drawn smears with known answers, for the demo and the tests. No accuracy figure comes from them."""
