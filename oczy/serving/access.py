"""Who may talk to the server, and how much they may send."""

import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from oczy.serving.errors import ApiError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_access(request: Request, api_key: str | None) -> None:
    """With no key, any web page could use its reader's browser to teach or read a memory on loopback."""
    if api_key:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(
            given.encode("latin-1"), api_key.encode()
        ):
            message = "the API key is wrong or missing; send it as 'Authorization: Bearer KEY'"
            raise ApiError(401, message, code="invalid_api_key")
        return
    addresses = (
        f"//{request.headers.get('host', 'localhost')}",
        request.headers.get("origin", "//localhost"),
    )
    if not all(map(_names_loopback, addresses)):
        raise ApiError(403, "a server without an API key answers only to loopback names and origins")


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > limit:
            message = f"the body is larger than the limit of {limit} bytes (see serve.body_bytes)"
            raise ApiError(413, message, code="request_too_large")
    return bytes(body)
