"""Choosing and opening the MLflow store, and keeping its credentials out of addresses and messages."""

import os
import re
import sqlite3
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pydantic import Field, field_validator

from jdsr.errors import JdsrError
from jdsr.settings import Params, Settings

if TYPE_CHECKING:
    from jdsr.tracking.sqlite import SqliteStore


DEFAULT_URI = "sqlite:///mlflow/mlflow.db"
BESIDE_DATABRICKS = "sqlite:///mlflow/mlflow.db.registry"
EXAMPLES = "a server such as http://HOST:5000, or a database such as sqlite:///PATH"
WEB = ("http://", "https://")
# Up to the last @, since people leave such characters unescaped in a password.
LOGIN = re.compile(r"(?<=://)(?P<user>[^:/]*)(:(?P<password>.*))?@")
SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "DATABRICKS_TOKEN")

# MLflow's settings. A variable that the user has set wins.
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


def _is_address(uri: str) -> bool:
    return "://" in uri or uri == "databricks"


def _is_databricks(uri: str) -> bool:
    return uri.partition(":")[0] == "databricks"


class TrackingRuntime(Settings):
    uri: str | None = None  # None takes MLFLOW_TRACKING_URI, or else the default store
    experiment: str = Field(default="jdsr", min_length=1, max_length=200)  # the MLflow experiment that holds the runs

    @field_validator("uri")
    @classmethod
    def _check_uri(cls, uri: str | None) -> str | None:
        if uri is not None and not _is_address(uri):
            raise ValueError(f"must name {EXAMPLES}")
        if uri is not None and uri != public_address(uri):
            raise ValueError("a login or query here would reach git; set this to null and export MLFLOW_TRACKING_URI")
        return uri

    @property
    def address(self) -> str:
        return self.uri or os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_URI

    @property
    def registry_address(self) -> str:
        usual = BESIDE_DATABRICKS if _is_databricks(self.address) else self.address
        return os.environ.get("MLFLOW_REGISTRY_URI") or usual

    def announce(self, what: str) -> None:
        """Say where things go, since a forgotten variable can send them to another's server."""
        address, registry = self.address, self.registry_address
        if {address, registry} != {DEFAULT_URI} and _is_address(address) and _is_address(registry):
            origin = "runtime.tracking.uri" if self.uri else "MLFLOW_TRACKING_URI"
            runs = public_address(address) + ("" if address == DEFAULT_URI else f" ({origin})")
            versions = f"; versions are listed at {public_address(registry)} (see MLFLOW_REGISTRY_URI)"
            print(f"{what} go to MLflow at {runs}{'' if registry == address else versions}", flush=True)


def in_project() -> bool:
    """Other DVC projects have a params.yaml too."""
    return Path("params.yaml").is_file() and isinstance(values := Params().values, dict) and "active" in values


def tracking_here() -> TrackingRuntime:
    """The current project's tracking settings, or the defaults outside a project."""
    return Params().get(TrackingRuntime, "runtime.tracking") if in_project() else TrackingRuntime()


def import_mlflow() -> Any:
    """The one place that imports MLflow. It takes seconds to load, and calls home unless told otherwise first."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    # A submodule, because without MLflow a bare import would find the project's mlflow/ folder.
    import mlflow.entities

    return mlflow


@dataclass(frozen=True)
class Store:
    client: Any  # an MlflowClient
    experiment: str
    sqlite: "SqliteStore | None"  # of the runs

    def experiment_id(self) -> str:
        from jdsr.tracking.sqlite import PORTABLE

        if _is_databricks(self.client.tracking_uri) and not self.experiment.startswith("/"):
            raise JdsrError(
                "runtime.tracking.experiment: Databricks names an experiment by its path in the workspace; "
                f"write /Users/YOUR_LOGIN/{self.experiment}"
            )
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

    address, registry = runtime.address, runtime.registry_address
    _check_addresses(address, registry)
    where = "MLflow at " + " and ".join(dict.fromkeys(map(public_address, (address, registry))))
    mlflow = import_mlflow()
    try:
        (uri, sqlite), (registry_uri, _) = _resolve(address, create), _resolve(registry, create)
        try:
            client = mlflow.MlflowClient(tracking_uri=uri, registry_uri=registry_uri)
            if registry != address:  # which MLflow opens only on use
                client.search_registered_models(max_results=1)
        except ModuleNotFoundError as error:
            raise JdsrError(f"{where}: needs {error.name}; install that driver") from None
        if sqlite:
            sqlite.follow_move()
        yield Store(client, runtime.experiment, sqlite)
    except (mlflow.MlflowException, RequestException, SQLAlchemyError, sqlite3.Error) as error:
        cause = textwrap.shorten(without_secrets(without_secrets(str(error), address), registry), 400)
        on_disk = address.startswith("sqlite:") and registry.startswith("sqlite:")
        fix = "check that file and its folder" if on_disk else "check the address, the login and that the server is up"
        raise JdsrError(f"{where}: {cause}; {fix}") from None


def _check_addresses(address: str, registry: str) -> None:
    if registry.partition(":")[0] in ("databricks", "databricks-uc", "uc"):
        raise JdsrError(
            "MLFLOW_REGISTRY_URI: Databricks' workspace registry has no aliases, and Unity Catalog has other rules for "
            f"names and tags; unset it, or name {EXAMPLES}"
        )
    for variable, uri in {"MLFLOW_TRACKING_URI": address, "MLFLOW_REGISTRY_URI": registry}.items():
        if not _is_address(uri):  # not quoted, since a login in it could not be found
            raise JdsrError(f"{variable}: must name {EXAMPLES}")
        if address != registry and address.startswith(WEB) and registry.startswith(WEB) and LOGIN.search(uri):
            raise JdsrError(
                f"{variable}: MLflow would send this login to both servers; if both take it, move it to "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
            )


def _resolve(address: str, create: bool) -> tuple[str, "SqliteStore | None"]:
    """What to give MLflow for this address."""
    from jdsr.tracking.sqlite import open_sqlite

    if address.startswith("sqlite:"):
        return (sqlite := open_sqlite(address, create)).uri, sqlite
    return _move_login_to_environment(address), None


def unless[T](error_code: str, call: Callable[..., T], *arguments: Any) -> T | None:
    """The call's result, or None if MLflow answers with this error."""
    try:
        return call(*arguments)
    except import_mlflow().MlflowException as error:
        if error.error_code != error_code:
            raise
        return None


def public_address(uri: str) -> str:
    """The address without its login, or the query in which a database's may hold one."""
    return uri if uri.startswith("sqlite:") else LOGIN.sub("", uri).partition("?")[0]


def _move_login_to_environment(uri: str) -> str:
    """Return a web address without its login: MLflow quotes addresses in its errors and logs."""
    if not uri.startswith(WEB) or not (login := LOGIN.search(uri)):
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(login["user"])
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(login["password"] or "")
    return LOGIN.sub("", uri)


def without_secrets(text: str, uri: str) -> str:
    login = LOGIN.search(uri)
    password = (login and login["password"]) or ""
    text = text.replace(uri, public_address(uri))
    for secret in filter(None, [password, unquote(password), *map(os.environ.get, SECRET_VARIABLES)]):
        text = text.replace(secret, "***")
    return text
