"""The review pages and the few calls that their script makes."""

import getpass
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socket import create_server
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from smearflow.errors import InputError, SmearflowError
from smearflow.report.rendering import environment, words
from smearflow.review.session import Session
from smearflow.storage.corrections import NOT_A_CELL
from smearflow.storage.store import Store

KEYS = {
    "blast": "b",
    "promyelocyte": "p",
    "myelocyte": "y",
    "metamyelocyte": "t",
    "band_neutrophil": "d",
    "segmented_neutrophil": "n",
    "eosinophil": "e",
    "basophil": "o",
    "lymphocyte": "l",
    "reactive_lymphocyte": "r",
    "monocyte": "m",
    "erythroblast": "h",
    "platelet": "g",
    "smudge": "s",
    NOT_A_CELL: "x",
}
_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SENT = ["cell_id", "label", "model_label", "confidence", "counted", "unfamiliar", "corrected_by"]


def _render(template: str, **values: object) -> str:
    return environment("smearflow.review").get_template(template).render(values)


def _guard(app: Flask) -> None:
    """Other sites that the user has open must neither read nor write."""
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=8 << 20)

    @app.before_request
    def check_origin() -> None:
        own = request.host_url.rstrip("/")
        if request.headers.get("Origin", own if request.method in ("GET", "HEAD") else None) != own:
            abort(403, "This page answers only its own origin.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(SmearflowError)
    def explain(error: SmearflowError) -> Response:
        status = 500 if not isinstance(error, InputError) else 404 if request.method == "GET" else 400
        return Response(str(error), status, mimetype="text/plain")


def _posted(name: str, kind: type) -> Any:
    body = request.get_json()
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        raise InputError(f"The request lacks `{name}`.")
    return body[name]


def create_app(session: Session) -> Flask:
    app = Flask(__name__)
    _guard(app)

    def state(sample_id: str) -> dict[str, object]:
        sample, cells = session.sample(sample_id)
        columns = cells[_SENT].assign(
            confidence=cells.confidence.astype(float).round(3), corrected_by=cells.corrected_by.fillna("")
        )
        return {
            "summary": _render("summary.html", s=sample),
            "cells": columns.to_dict("list"),
            "edition": session.edition(sample_id),
        }

    @app.get("/")
    def samples() -> str:
        return _render("samples.html", samples=session.samples())

    @app.get("/sample/<sample_id>")
    def sample(sample_id: str) -> str:
        row = session.snapshot(sample_id).rows.iloc[0]
        types = [{"label": label, "key": key, "words": words(label)} for label, key in KEYS.items()]
        return _render("review.html", name=row["sample"], sample_id=row.sample_id, types=types, who=getpass.getuser())

    @app.get("/sample/<sample_id>/state")
    def read_state(sample_id: str) -> dict[str, object]:
        return state(sample_id)

    @app.get("/sample/<sample_id>/extras")
    def extras(sample_id: str) -> str:
        row = session.sample(sample_id)[0]
        pictures, orphans = session.extras(row["sample_id"])
        return _render("extras.html", s=row, pictures=pictures, orphans=orphans)

    @app.post("/sample/<sample_id>/correct")
    def correct(sample_id: str) -> dict[str, object]:
        labels = {cell_id: str(label) for cell_id, label in _posted("labels", dict).items()}
        with session.lock:
            if _posted("edition", str) != session.edition(sample_id):
                raise InputError("This sample has been analysed again since the page was loaded. Reload it.")
            action = session.store.correct(labels, _posted("who", str).strip()[:100])
        session.changed()
        return state(sample_id) | {"action": action}

    @app.post("/sample/<sample_id>/undo")
    def undo(sample_id: str) -> dict[str, object]:
        with session.lock:
            session.store.undo(_posted("action", str), _posted("who", str).strip()[:100])
        session.changed()
        return state(sample_id)

    @app.get("/cell/<cell_id>")
    def cell(cell_id: str) -> str:
        return _render("cell.html", c=session.cell(cell_id))

    @app.get("/crop/<edition>/<cell_id>.jpg")
    def crop(edition: str, cell_id: str) -> Response:
        return Response(
            session.crop(cell_id, edition) or abort(404),
            mimetype="image/jpeg",
            headers={"Cache-Control": "private, max-age=600"},
        )

    return app


@contextmanager
def serving(store: Store, port: int) -> Iterator[str]:
    """Serve on the loopback, in a thread, and yield the address. Port 0 takes any that is free."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    session = Session(store)
    try:
        listener = create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another with --port."
        ) from error
    with listener:
        server = make_server(_HOST, port, create_app(session), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}"
        finally:
            server.shutdown()
            server.server_close()
            session.close()
