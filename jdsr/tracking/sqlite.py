"""A store in one folder: an SQLite database with `artifacts` beside it. The folder may be moved or copied."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, make_url

from jdsr.base.atomic import atomic_path
from jdsr.base.layout import in_workspace
from jdsr.errors import JdsrError
from jdsr.tracking.store import import_mlflow

# The tag of an MLflow experiment whose artifacts follow the database. Its value is the layout's version.
PORTABLE = {"jdsr.beside_database": "1"}
LOCATIONS = {"experiments": "artifact_location", "runs": "artifact_uri", "logged_models": "artifact_location"}


@dataclass(frozen=True)
class SqliteStore:
    database: Path

    @property
    def uri(self) -> str:
        return URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def artifacts(self) -> str:
        return (self.database.parent / "artifacts").as_uri()

    def create(self) -> None:
        """Make the database whole or not at all: MLflow cannot open one whose first migration was interrupted."""
        self.database.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.database}.lock"):
            if not self.database.exists():
                with atomic_path(self.database) as partial:
                    import_mlflow().MlflowClient(SqliteStore(partial).uri).search_experiments()

    def follow_move(self) -> None:
        """Point the stored paths at this folder, in SQL because MLflow has no call for it.

        They are absolute, so a moved project would lose its versions, and a copy would write into its original.
        """
        with closing(sqlite3.connect(self.database, timeout=30)) as connection, connection:
            moved = connection.execute(
                "SELECT experiment_id, artifact_location FROM experiments JOIN experiment_tags USING (experiment_id) "
                "WHERE key = ? AND artifact_location != ?",
                (*PORTABLE, self.artifacts),
            ).fetchall()
            for experiment, old in moved:
                for table, column in LOCATIONS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE experiment_id = :experiment AND substr({column}, 1, length(:old)) = :old",
                        {"experiment": experiment, "old": old, "new": self.artifacts},
                    )


class NoStoreError(JdsrError):
    """The database has not been made yet."""


def open_sqlite(address: str, create: bool) -> SqliteStore:
    store = SqliteStore(in_workspace(make_url(address).database or ""))
    if store.database.is_dir():
        raise JdsrError(f"{address}: names a folder; name the database file, as in sqlite:///mlflow/mlflow.db")
    if not store.database.exists():
        if not create:
            raise NoStoreError(
                f"{store.database}: not found, so nothing is registered here; "
                "run `dvc repro`, or name a server in MLFLOW_TRACKING_URI"
            )
        store.create()
    return store
