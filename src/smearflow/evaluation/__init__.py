"""Honest figures for a classifier: splits that keep patients whole, metrics with intervals, and pictures."""
