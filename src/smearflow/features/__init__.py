"""Measurements of cells. Each family is one module with `columns(choice)` and `measure(cell, choice)`."""
