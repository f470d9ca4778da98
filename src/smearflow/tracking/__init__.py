"""The only code that talks to MLflow."""

import os

os.environ.setdefault("DO_NOT_TRACK", "1")  # these are patients' images
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
