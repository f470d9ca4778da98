"""The review server: three pages, and the calls that their scripts make."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from socket import create_server

from flask import Flask, Response, jsonify, request
from pydantic import BaseModel, Field, ValidationError
from werkzeug.serving import make_server

from smearflow.errors import ImageError, InputError, SmearflowError
from smearflow.review import cell_details, embeddings, palette, sample_state
from smearflow.review.plain import Record
from smearflow.review.saving import Action
from smearflow.review.session import Session
from smearflow.runtime import access
from smearflow.storage import loose_files
from smearflow.storage.store import Store

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# A save makes dozens of system calls, and after each it waits this long for a thread that is recounting the sample.
_SWITCH_INTERVAL_S = 0.0002
_NOTHING_NEW = "", 204
_SAMPLE = "/api/samples/<sample_id>"
_SMALL_CELLS = "<any(red_cells, platelets):table>"
type Reply = Response | tuple[str, int]


class _NewClass(BaseModel):
    name: str
    counts_as: str


class _SomeCells(BaseModel):
    cells: list[str] = Field(max_length=1000)


def _jpeg(content: bytes) -> Response:
    return Response(content, mimetype="image/jpeg")


def _guard(app: Flask, store: Store) -> None:
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=32 << 20)
    app.wsgi_app = access.guard_wsgi(app.wsgi_app, access.secret_of(store.directory))  # type: ignore[assignment]

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")  # patients' pictures stay out of the browser's cache
        return response

    @app.errorhandler(SmearflowError)
    def explain(error: SmearflowError) -> Response:
        """The page gives up on a request that is at fault, and sends again one that the store failed."""
        status = 404 if request.method == "GET" else 400
        return Response(str(error), status if isinstance(error, InputError) else 503, mimetype="text/plain")

    @app.errorhandler(ValidationError)
    def explain_request(error: ValidationError) -> Response:
        first = error.errors()[0]
        return explain(InputError(f"The request is malformed at {first['loc']}: {first['msg']}."))

    @app.errorhandler(500)
    def explain_fault(error: Exception) -> Response:
        return Response("The server failed. Its terminal says why.", 500, mimetype="text/plain")


def _add_store_routes(app: Flask, session: Session) -> None:
    app.add_url_rule("/", "list", lambda: app.send_static_file("samples.html"))
    app.add_url_rule("/map", "map", lambda: app.send_static_file("map.html"))

    @app.get("/api/samples")
    def samples() -> Reply:
        loose = sample_state.refused(loose_files.read(session.store.directory))
        stamp = session.version()
        version = f"{stamp}/{loose['n']}"
        if version == request.args.get("known"):
            return _NOTHING_NEW
        return jsonify(version=version, samples=session.samples(stamp), loose=loose)

    @app.get("/api/next")
    def next_sample() -> Response:
        return jsonify(session.next_sample(request.args.get("after")))

    @app.post("/api/next/prepare")
    def prepare_next_sample() -> Reply:
        if following := session.next_sample(request.args.get("after")):
            session.prepare(following["sample_id"])
        return _NOTHING_NEW

    @app.post("/api/classes")
    def define_class() -> Response:
        wanted = _NewClass.model_validate(request.get_json())
        return jsonify(name=session.store.define_class(wanted.name, wanted.counts_as or None))

    @lru_cache(1)
    def map_at(version: str) -> tuple[list[Record], str]:
        return embeddings.cell_map(Store(session.store.directory))

    @app.get("/api/map")
    def cell_map() -> Response:
        (cells, note), classes = map_at(session.version()), session.store.classes()
        return jsonify(cells=cells, note=note, classes=palette.white_cells(classes, {cell["label"] for cell in cells}))

    @app.post("/api/crops")
    def crops() -> Response:
        cell_ids = _SomeCells.model_validate(request.get_json()).cells
        return jsonify(embeddings.crops(Store(session.store.directory), cell_ids))


def _add_sample_routes(app: Flask, session: Session) -> None:
    @app.get("/sample/<sample_id>")
    def page(sample_id: str) -> Response:
        if sample_id not in session.store.catalogue().index:
            raise InputError("The store has no such sample. It may have been removed, or its images regrouped.")
        session.prepare(sample_id)
        return app.send_static_file("sample.html")

    @app.get(_SAMPLE)
    def state(sample_id: str) -> Reply:
        version, state = session.state(sample_id)
        return _NOTHING_NEW if version == request.args.get("known") else Response(state, mimetype="application/json")

    @app.post(f"{_SAMPLE}/actions")
    def save(sample_id: str) -> Response:
        outcome = session.saver.save(sample_id, Action.model_validate(request.get_json()))
        session.changed()
        return jsonify(outcome)

    @app.get(f"{_SAMPLE}/{_SMALL_CELLS}")
    def small_cells(sample_id: str, table: str) -> Response:
        sample = session.sample(sample_id)
        found = sample_state.small_cells(sample, table, request.args.get("limit", 60, int))
        for item in found["items"][:1]:
            image = sample.image(item["image"])
            try:
                session.pictures.spot(image, table, item["x"], item["y"])
            except ImageError as error:
                found["missing"] = f"{image['path']}: {error}"
        return jsonify(found)

    @app.get(f"{_SAMPLE}/cells/<cell_id>")
    def cell(sample_id: str, cell_id: str) -> Response:
        return jsonify(cell_details.details(session.as_last_seen(sample_id), cell_id))

    @app.get(f"{_SAMPLE}/cells/<cell_id>/similar")
    def similar(sample_id: str, cell_id: str) -> Response:
        sample = session.as_last_seen(sample_id)
        return jsonify(session.confirmed.most_similar(sample.snapshot, cell_id, sample.shape(cell_id)["image_id"]))

    @app.get(f"{_SAMPLE}/cells/<cell_id>.jpg")
    def crop(sample_id: str, cell_id: str) -> Response:
        return _jpeg(session.as_last_seen(sample_id).shape(cell_id)["crop"])

    @app.get(f"{_SAMPLE}/images/<image_id>/outlines")
    def outlines(sample_id: str, image_id: str) -> Response:
        shapes = session.as_last_seen(sample_id).shapes.items()
        return jsonify({key: cell_details.points(s["outline"]) for key, s in shapes if s["image_id"] == image_id})

    @app.get(f"{_SAMPLE}/images/<image_id>/tiles/<int:level>/<int:column>/<int:row>.jpg")
    def tile(sample_id: str, image_id: str, level: int, column: int, row: int) -> Response:
        return _jpeg(session.pictures.tile(session.as_last_seen(sample_id).image(image_id), level, column, row))

    @app.get(f"{_SAMPLE}/images/<image_id>/overview.jpg")
    def overview(sample_id: str, image_id: str) -> Response:
        return _jpeg(session.as_last_seen(sample_id).overview(image_id))

    @app.get(f"{_SAMPLE}/images/<image_id>/{_SMALL_CELLS}.jpg")
    def spot(sample_id: str, image_id: str, table: str) -> Response:
        x, y = (request.args.get(name, -1.0, float) for name in "xy")
        return _jpeg(session.pictures.spot(session.as_last_seen(sample_id).image(image_id), table, x, y))


def create_app(session: Session) -> Flask:
    """The WSGI application. It answers only requests that carry the store's secret."""
    app = Flask(__name__)
    _guard(app, session.store)
    _add_store_routes(app, session)
    _add_sample_routes(app, session)
    return app


@contextmanager
def serving(store: Store, port: int, host: str = _LOOPBACK) -> Iterator[str]:
    """Serve a store's review pages from a thread.

    Parameters
    ----------
    store : Store
    port : int
        0 takes any that is free.
    host : str
        The interface to listen on. Other than the loopback only in a container whose port is published on it.

    Yields
    ------
    str
        The address to open, which carries the store's secret.
    """
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    session = Session(store)
    try:
        listener = create_server((host, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port}: it is in use or not allowed. Choose another with --port."
        ) from error
    with listener:
        server = make_server(host, port, create_app(session), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        try:
            yield access.address(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/", access.secret_of(store.directory))
        finally:
            sys.setswitchinterval(usual_interval)
            server.shutdown()
            server.server_close()
            session.close()
