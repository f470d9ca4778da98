"""Prefect flows: what runs, and in which order."""

import smearflow.runtime  # noqa: F401  # Prefect's settings must be in place before it is imported
