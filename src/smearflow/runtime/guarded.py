"""The process of a Prefect or MLflow server, on the loopback and behind the guard.

Usage: ``python -m smearflow.runtime.guarded KIND PORT``, with the secret in the environment.
"""

import asyncio
import os
import sys
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.importer import import_from_string

from smearflow.runtime.access import guard_asgi
from smearflow.runtime.loading import loading
from smearflow.runtime.processes import LOOPBACK
from smearflow.runtime.web_servers import SECRET_VARIABLE


def _prefect() -> ASGIApp:
    from prefect.server.api.server import create_app

    return create_app(final=True)


def _temporary_prefect() -> ASGIApp:
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    async def create_tables() -> None:
        """In one step. Replaying all of Prefect's migrations takes seconds."""
        database = provide_database_interface()
        engine = await database.engine()
        async with engine.begin() as connection:
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                for index in table.indexes:
                    await connection.execute(CreateIndex(index, if_not_exists=True))  # some are declared twice
        await engine.dispose()

    asyncio.run(create_tables())
    return create_app(ephemeral=True, final=True)


def _mlflow() -> ASGIApp:
    app: ASGIApp = import_from_string("mlflow.server.asgi:app")
    return app


_APPS: dict[str, Callable[[], ASGIApp]] = {
    "prefect": _prefect,
    "temporary-prefect": _temporary_prefect,
    "mlflow": _mlflow,
}

if __name__ == "__main__":
    _, kind, port = sys.argv
    os.environ.pop("PREFECT_SERVER_API_AUTH_STRING", None)  # that is the password of the user's own server
    with loading():
        guarded = guard_asgi(_APPS[kind](), os.environ[SECRET_VARIABLE])
    uvicorn.run(guarded, host=LOOPBACK, port=int(port), log_level="error")
