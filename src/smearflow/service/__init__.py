"""`smearflow serve`: ingest what arrives, announce verdicts and failures, and keep the servers running."""

import smearflow.runtime  # noqa: F401  # Prefect's settings must be in place before it is imported
