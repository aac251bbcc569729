"""Who may talk to the server, whom they speak for, and how much they may send."""

import re
import secrets
from collections.abc import Sequence
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from oczy.core.errors import OczyError
from oczy.core.progress import notice
from oczy.serving.bodies import DEFAULT_USER, USER_CHARACTERS, Json, json_object
from oczy.serving.errors import ApiError

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?/?", re.ASCII)
_USUAL_PORTS = {("http", ":80"), ("https", ":443")}
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie", "api-key", "x-api-key")


class Access:
    def __init__(
        self, api_key: str | None = None, origins: Sequence[str] = (), user_header: str | None = None
    ) -> None:
        self.api_key, self.origins, self._user_header = api_key, list(map(_origin, origins)), user_header
        if user_header is not None and not re.fullmatch(r"[\w-]+", user_header, re.ASCII):
            raise OczyError(f"--user-header {user_header!r}: give a header's name, as in X-OpenWebUI-User-Id")
        if (user_header or "").lower() in _CREDENTIALS:
            raise OczyError(f"--user-header {user_header}: users' names are logged, and this holds a secret")

    def check(self, request: Request) -> None:
        """With no key, any web page could use its reader's browser to teach or read a memory on loopback."""
        if self.api_key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                given.encode("latin-1"), self.api_key.encode()
            ):
                message = "the API key is wrong or missing; send it as 'Authorization: Bearer KEY'"
                raise ApiError(401, message, code="invalid_api_key")
            return
        host, origin = request.headers.get("host", "localhost"), request.headers.get("origin", "//localhost")
        if not (_names_loopback(f"//{host}") and (origin in self.origins or _names_loopback(origin))):
            message = "a server without an API key answers only to loopback names and origins"
            raise ApiError(403, f"{message} (see --allow-origin)")

    def user(self, request: Request, named: str | None) -> str | None:
        """The header is a front end's word, and counts for more than whom a request has `named`."""
        if not self._user_header:
            return named
        user = request.headers.get(self._user_header, "").encode("latin-1").decode(errors="backslashreplace")
        if len(user) > USER_CHARACTERS:
            raise ApiError(400, f"{self._user_header}: should have at most {USER_CHARACTERS} characters")
        if not (user or named):
            _notice_nameless(self._user_header)
        return user or named


@cache
def _notice_nameless(header: str) -> None:
    notice(f"A request came with no {header} and no user. All such share the memory of '{DEFAULT_USER}'.")


def _origin(given: str) -> str:
    """As a browser sends it."""
    if not (found := _ORIGIN.fullmatch(given.strip().lower())):
        raise OczyError(
            f"--allow-origin {given}: name one site, with no path, as in https://chat.example.org"
        )
    scheme, host, port = found.groups("")
    return f"{scheme}://{host}{'' if (scheme, port) in _USUAL_PORTS else port}"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False


async def read_body(request: Request, limit: int) -> Json:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit:
            message = f"the body is larger than the limit of {limit} bytes (see serve.body_bytes)"
            raise ApiError(413, message, code="request_too_large")
    return json_object(bytes(body))
