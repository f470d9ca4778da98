"""Cross-validation, comparisons and promotion of users' models."""
