"""Where the upstream server is, and the key that only it may see."""

import json
import os
import re
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx

from oczy.core.errors import OczyError
from oczy.core.settings import UpstreamSettings

KEY_VARIABLE = "OCZY_UPSTREAM_API_KEY"
_ROUTE = "/chat/completions"
_SECRET = re.compile(r"key|token|secret|password|auth|^sig|^code$", re.IGNORECASE)
_CONNECT_SECONDS = 10
_UNMISTAKABLE = 8  # characters; a shorter key, such as "none", may be part of a word


class Upstream:
    """Raises `OczyError` for settings that cannot work. No message repeats a URL that may hold a secret."""

    def __init__(self, settings: UpstreamSettings) -> None:
        if not settings.url:
            raise OczyError("--upstream: is missing; give the server's URL, such as http://127.0.0.1:8080/v1")
        if not settings.model:
            raise OczyError("--upstream-model: is missing; give the name that the server has for its model")
        self.settings, self.model = settings, settings.model
        self.url, self.options = _completions_url(settings.url), _options(settings.options)
        self.name = str(self.url.copy_with(query=None)).removesuffix(_ROUTE)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):  # httpx's error would quote it
            raise OczyError(f"{KEY_VARIABLE}: holds a line break or a character that is not ASCII")

    def client(self) -> httpx.AsyncClient:
        """It follows no redirect, and takes a proxy only for HTTPS, where the proxy cannot read the key."""
        timeout = self.settings.timeout
        return httpx.AsyncClient(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            cookies=CookieJar(
                DefaultCookiePolicy(allowed_domains=[])
            ),  # one user's must not go with the next
            limits=httpx.Limits(max_connections=None),
            trust_env=self.url.scheme == "https",
        )

    def without_key(self, data: bytes) -> bytes:
        """Some servers quote the key in their errors, as it is or escaped for JSON."""
        if not self._key:
            return data
        escaped = json.dumps(self._key)[1:-1]
        forms = "|".join(map(re.escape, {self._key, escaped, escaped.replace("/", r"\/")}))
        pattern = forms if len(self._key) >= _UNMISTAKABLE else rf"(?<![\w-])(?:{forms})(?![\w-])"
        return re.sub(pattern.encode(), b"[key]", data)

    def fault(self, error: httpx.HTTPError) -> str:
        """Follows "the upstream server"."""
        if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            return f"was silent for {self.settings.timeout:g} seconds (see upstream.timeout)"
        cause = self.without_key(str(error).encode()).decode() or type(error).__name__
        unreached = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        return f"cannot be reached ({cause})" if unreached else f"broke off its answer ({cause})"


def _completions_url(given: str) -> httpx.URL:
    try:
        parts, url = urlsplit(given.strip()), httpx.URL(given.strip())
        is_url = url.scheme in ("http", "https") and url.host and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        is_url = False
    if not is_url:
        raise OczyError("--upstream: not a URL; write it as http://127.0.0.1:8080/v1 or https://HOST/v1")
    if url.userinfo or any(_SECRET.search(name) for name, _ in parse_qsl(parts.query)):
        raise OczyError(f"--upstream: the URL is stored with each run, so give the key as {KEY_VARIABLE}")
    return url.copy_with(path=parts.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE, fragment=None)


def _options(text: str | None) -> dict[str, Any]:
    try:
        options = json.loads(text or "{}")
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise OczyError("""upstream.options: write a JSON object, such as {"reasoning_effort": "low"}""")
    if own := sorted({"model", "messages", "stream"} & options.keys()):
        raise OczyError(f"upstream.options: oczy sets '{own[0]}' itself")
    return options
