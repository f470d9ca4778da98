"""A Prefect server without its UI or scheduler, on a port of the loopback, for the length of one command."""

import sys

import uvicorn
from prefect.server.api.server import create_app

if __name__ == "__main__":
    uvicorn.run(create_app(ephemeral=True, final=True), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
