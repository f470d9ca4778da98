"""The guard in front of every web server that smearflow starts: no answer without the store's secret.

Other accounts of a machine can reach its loopback, and so can any page in the user's browser.
"""

import hmac
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.datastructures import Authorization, EnvironHeaders
from werkzeug.http import dump_cookie, parse_cookie
from werkzeug.wrappers import Response

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

    from smearflow.storage.directory import StoreDirectory

_REFUSAL = "This server needs the store's secret. Open the whole address that smearflow printed, with its ?token=.\n"


def secret_of(directory: StoreDirectory) -> str:
    """The secret of a store's servers. It stays the same when they are started again."""
    return directory.secret("servers")


def address(url: str, secret: str) -> str:
    """The address to print, which lets a browser in.

    Parameters
    ----------
    url : str
        A page of a guarded server. It may end in a fragment.
    secret : str
        The server's secret.

    Examples
    --------
    >>> address("http://127.0.0.1:5000/#/experiments", "5e1f")
    'http://127.0.0.1:5000/?token=5e1f#/experiments'
    """
    return urlsplit(url)._replace(query=f"token={secret}").geturl()


def bearer(secret: str) -> dict[str, str]:
    """The HTTP header with which a program is let in."""
    return {"Authorization": f"Bearer {secret}"}


@dataclass(frozen=True)
class _Request:
    query: str
    headers: Mapping[str, str]  # by lower-case name
    secret: str

    def _is_secret(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), self.secret.encode())

    @property
    def _cookie_name(self) -> str:
        """Browsers share cookies among a host's ports, and two stores' servers may run at once."""
        port = self.headers.get("host", "").rpartition(":")[2]
        return f"smearflow-{port if port.isdecimal() else 80}"

    @property
    def _has_token(self) -> bool:
        return any(self._is_secret(token) for token in parse_qs(self.query).get("token", []))

    @property
    def _has_header(self) -> bool:
        given = Authorization.from_header(self.headers.get("authorization"))
        return given is not None and self._is_secret(given.token or given.password)

    @property
    def _has_cookie(self) -> bool:
        """A browser also sends the cookie for pages on other ports, so those pages' requests do not count."""
        origin = self.headers.get("origin")
        if origin is not None and origin.partition("://")[2] != self.headers.get("host"):
            return False
        return self._is_secret(parse_cookie(self.headers.get("cookie", "")).get(self._cookie_name))

    @property
    def is_admitted(self) -> bool:
        return self._has_token or self._has_header or self._has_cookie

    @property
    def reply_headers(self) -> list[tuple[str, str]]:
        if not self._has_token:
            return []
        cookie = dump_cookie(self._cookie_name, self.secret, httponly=True, samesite="Lax")
        return [("Set-Cookie", cookie), ("Referrer-Policy", "same-origin")]


def guard_wsgi(app: WSGIApplication, secret: str) -> WSGIApplication:
    """Let only requests that carry the secret reach a WSGI application.

    Parameters
    ----------
    app : WSGI application
    secret : str
        Accepted as ``?token=``, which also sets a cookie; as that cookie; as a bearer token; or as the password of
        basic authentication. Any other request gets status 401.
    """

    def guarded(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        headers = {name.lower(): value for name, value in EnvironHeaders(environ)}
        request = _Request(environ.get("QUERY_STRING", ""), headers, secret)
        if not request.is_admitted:
            return Response(_REFUSAL, 401)(environ, start_response)

        def start_with_cookie(status: str, reply_headers: list[tuple[str, str]], error: Any = None) -> Any:
            return start_response(status, [*reply_headers, *request.reply_headers], error)

        return app(environ, start_with_cookie)

    return guarded


def guard_asgi(app: ASGIApp, secret: str) -> ASGIApp:
    """Like `guard_wsgi`, for an ASGI application and its web sockets."""
    from starlette.responses import PlainTextResponse

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        request = _Request(scope["query_string"].decode("latin-1"), headers, secret)
        if not request.is_admitted:
            return await PlainTextResponse(_REFUSAL, 401)(scope, receive, send)

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(name.encode(), value.encode()) for name, value in request.reply_headers]
                message["headers"] = [*message.get("headers", []), *added]
            await send(message)

        return await app(scope, receive, send_with_cookie)

    return guarded
