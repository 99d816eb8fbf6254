"""Choosing and opening the MLflow store."""

import os
import sqlite3
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import Field, field_validator

from jdsr.errors import JdsrError
from jdsr.settings import Params, Settings
from jdsr.tracking.credentials import move_login_to_environment, public_address, without_secrets
from jdsr.tracking.library import import_mlflow

if TYPE_CHECKING:
    from jdsr.tracking.sqlite import SqliteStore

T = TypeVar("T")

DEFAULT_URI = "sqlite:///mlflow/mlflow.db"
EXAMPLES = "a server such as http://HOST:5000, or a database such as sqlite:///PATH"


class TrackingRuntime(Settings):
    uri: str | None = None  # None takes MLFLOW_TRACKING_URI, or else the default store
    experiment: str = Field(default="jdsr", min_length=1, max_length=200)  # the MLflow experiment that holds the runs

    @field_validator("uri")
    @classmethod
    def _check_uri(cls, uri: str | None) -> str | None:
        if uri is not None and "://" not in uri:
            raise ValueError(f"must name {EXAMPLES}")
        if uri is not None and uri != public_address(uri):
            raise ValueError("a login or query here would reach git; set this to null and export MLFLOW_TRACKING_URI")
        return uri

    @property
    def address(self) -> str:
        return self.uri or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_URI


def in_project() -> bool:
    """Other DVC projects have a params.yaml too."""
    return Path("params.yaml").is_file() and isinstance(values := Params().values, dict) and "active" in values


def tracking_here() -> TrackingRuntime:
    """The current project's tracking settings, or the defaults outside a project."""
    return Params().get(TrackingRuntime, "runtime.tracking") if in_project() else TrackingRuntime()


@dataclass(frozen=True)
class Store:
    client: Any  # an MlflowClient
    experiment: str
    sqlite: "SqliteStore | None"

    def experiment_id(self) -> str:
        from jdsr.tracking.sqlite import PORTABLE

        if not (experiment := self.client.get_experiment_by_name(self.experiment)):
            placement = (self.sqlite.artifacts, PORTABLE) if self.sqlite else ()
            unless("RESOURCE_ALREADY_EXISTS", self.client.create_experiment, self.experiment, *placement)
            experiment = self.client.get_experiment_by_name(self.experiment)
        if experiment.lifecycle_stage != "active":
            raise JdsrError(
                f"runtime.tracking.experiment: '{self.experiment}' was deleted in MLflow; choose another name, "
                f"or run `mlflow experiments restore -x {experiment.experiment_id}`"
            )
        return experiment.experiment_id


@contextmanager
def open_store(runtime: TrackingRuntime, create: bool = True) -> Iterator[Store]:
    """Within the block, a failure of the store becomes a short error that holds no credentials."""
    from requests import RequestException
    from sqlalchemy.exc import SQLAlchemyError

    from jdsr.tracking.sqlite import open_sqlite

    address, sqlite = runtime.address, None
    if "://" not in address:  # not quoted, since a login in it could not be found
        raise JdsrError(f"MLFLOW_TRACKING_URI: must name {EXAMPLES}")
    mlflow = import_mlflow()
    try:
        if address.startswith("sqlite:"):
            sqlite = open_sqlite(address, create)
        uri = sqlite.uri if sqlite else move_login_to_environment(address)
        try:
            client = mlflow.MlflowClient(tracking_uri=uri, registry_uri=uri)
        except ModuleNotFoundError as error:
            raise JdsrError(f"MLflow at {public_address(address)}: needs {error.name}; install that driver") from None
        if sqlite:
            sqlite.follow_move()
        yield Store(client, runtime.experiment, sqlite)
    except (mlflow.MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        cause = textwrap.shorten(without_secrets(str(error), address), 400)
        fix = "check that file and its folder" if sqlite else "check the address, the login and that the server is up"
        raise JdsrError(f"MLflow at {public_address(address)}: {cause}; {fix}") from None


def unless(error_code: str, call: Callable[..., T], *arguments: Any) -> T | None:
    """The call's result, or None if MLflow answers with this error."""
    try:
        return call(*arguments)
    except import_mlflow().MlflowException as error:
        if error.error_code != error_code:
            raise
        return None
