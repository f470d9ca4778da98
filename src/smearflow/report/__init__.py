"""A self-contained HTML page for each sample and each patient, and an index of them."""
