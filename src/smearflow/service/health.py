"""The health address, for monitoring and scripts."""

import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from smearflow.errors import InputError
from smearflow.runtime import access
from smearflow.runtime.processes import LOOPBACK


@contextmanager
def serving(report: Callable[[], dict[str, Any]], secret: str, port: int = 0, host: str = LOOPBACK) -> Iterator[str]:
    """Answer with a report as JSON, for the length of the block, and yield the address.

    Parameters
    ----------
    report : callable
        Gives a dict with `status`. The HTTP status is 200 if that is "ok", and otherwise 503.
    secret : str
    port : int
        0 for any that is free.
    host : str
        The interface to listen on.
    """

    @Request.application
    def app(_: Request) -> Response:
        state = report()
        return Response(json.dumps(state), 200 if state["status"] == "ok" else 503, mimetype="application/json")

    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Give another --health-port.") from error
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its line for each request would show the secret
    with listener:
        server = make_server(host, port, access.guard_wsgi(app, secret), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield access.address(f"http://{LOOPBACK}:{listener.getsockname()[1]}/health", secret)
        finally:
            server.shutdown()
