"""The one place that imports MLflow. It takes seconds to load, and calls home unless told otherwise first."""

import os
from typing import Any

# A variable that the user has set wins.
DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_UV_AUTO_DETECT": "false",  # or a uv.lock in the project would travel with every model
    # MLflow's own retries keep a user waiting for four minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}


def import_mlflow() -> Any:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    # A submodule, because without MLflow a bare import would find the project's mlflow/ folder.
    import mlflow.entities

    return mlflow
