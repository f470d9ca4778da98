"""The database in which the Prefect server of `smearflow serve` keeps a store's runs."""

import sqlite3
from contextlib import closing
from pathlib import Path

from smearflow.storage.directory import StoreDirectory

FOLDER = "prefect"
_ERASING = (
    "DELETE FROM log",
    "DELETE FROM artifact",
    "DELETE FROM artifact_collection",
    "DELETE FROM events",
    "DELETE FROM event_resources",
    "DELETE FROM automation_bucket",
    "DELETE FROM automation_event_follower",
    "UPDATE flow_run SET parameters = '{}', name = substr(id, 1, 8)",
    "UPDATE task_run SET name = task_key",
    "UPDATE flow_run_state SET message = NULL, data = NULL",
    "UPDATE task_run_state SET message = NULL, data = NULL",
)


def erase(directory: StoreDirectory) -> None:
    """Wipe all text that could name a patient from the history of runs, whether or not its server is running.

    The runs stay, with their times and states. Their names, parameters, logs, artefacts and events go.
    """
    database = Path(directory.url(FOLDER, "prefect.db"))
    if not directory.is_local or not database.exists():
        return
    with directory.writing(), closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        for statement in _ERASING:
            if tables.intersection(statement.split()):  # a server that was stopped while starting has made only some
                connection.execute(statement)
        # Deleted text lingers in free pages and in the write-ahead log.
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    directory.remove(f"{FOLDER}/storage")  # failed runs' pickled errors
