#!/bin/sh
# A team's MLflow server, with logins, keeping its state in FOLDER. docs/registry.md lists the variables.
# Usage: mlflow/serve.sh FOLDER [options of `mlflow server`]
set -eu
folder=${1:?"name the folder for the server's state"}
shift
: "${MLFLOW_FLASK_SERVER_SECRET_KEY:?set it to a long random text}"

MLFLOW_AUTH_CONFIG_PATH=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)/auth.ini
export MLFLOW_AUTH_CONFIG_PATH
export MLFLOW_BACKEND_STORE_URI="${MLFLOW_BACKEND_STORE_URI:-sqlite:///mlflow.db}"
# Files go through the server, so clients need no access to its storage, and that storage can move.
export MLFLOW_ARTIFACTS_DESTINATION="${MLFLOW_ARTIFACTS_DESTINATION:-artifacts}"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false

umask 077
mkdir -p -- "$folder"
cd -- "$folder"
exec mlflow server --app-name basic-auth "$@"
