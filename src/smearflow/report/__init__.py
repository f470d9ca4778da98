"""A self-contained HTML page for each sample, and an index of them."""
