"""The guard, in front of a WSGI and of an ASGI application."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient, WebSocketDenialResponse
from werkzeug.test import Client
from werkzeug.wrappers import Response

from smearflow.runtime import access

SECRET = "5e1f" * 16


async def greet(socket):
    await socket.accept()
    await socket.send_text("patients")
    await socket.close()


def asgi_client():
    app = Starlette(routes=[Route("/", lambda _: PlainTextResponse("patients")), WebSocketRoute("/events", greet)])
    return TestClient(access.guard_asgi(app, SECRET), base_url="http://localhost")


@pytest.fixture(params=["wsgi", "asgi"])
def client(request):
    return Client(access.guard_wsgi(Response("patients"), SECRET)) if request.param == "wsgi" else asgi_client()


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", f"?token={SECRET[:-1]}", "?token=%C3%A9"])
def test_a_request_without_the_secret_is_told_what_it_lacks(client, query):
    reply = client.get(f"/{query}")
    assert reply.status_code == 401
    assert "address that smearflow printed" in reply.text
    assert client.get("/").status_code == 401


def test_the_printed_address_lets_a_browser_in_from_then_on(client):
    assert client.get(access.address("/", SECRET)).text == "patients"
    assert client.get("/").text == "patients"
    assert client.get("/", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_page_on_another_port_cannot_use_the_cookie(client):
    client.get(access.address("/", SECRET))
    assert client.get("/", headers={"Origin": "http://localhost:9999"}).status_code == 401


def test_programs_give_the_secret_as_a_bearer_token_or_a_password(client):
    assert client.get("/", headers=access.bearer(SECRET)).text == "patients"
    assert client.get("/", auth=("anyone", SECRET)).text == "patients"
    assert client.get("/", auth=("anyone", "wrong")).status_code == 401
    assert client.get("/", headers={"Authorization": "Basic ???"}).status_code == 401


def test_web_sockets_need_the_secret_too():
    with asgi_client().websocket_connect("/events", headers=access.bearer(SECRET)) as socket:
        assert socket.receive_text() == "patients"
    with pytest.raises(WebSocketDenialResponse), asgi_client().websocket_connect("/events"):
        pass
