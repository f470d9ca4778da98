"""The only code that talks to MLflow."""

import os

os.environ.setdefault("DO_NOT_TRACK", "1")  # these are patients' images
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")  # or a model takes along the files of any uv project round it
