"""The error that a client gets, in OpenAI's shape."""

import traceback
from typing import Any

from oczy.core.errors import OczyError, TransientError
from oczy.core.progress import notice

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


def described(error: BaseException) -> str:
    """For the console."""
    return (
        str(error) if isinstance(error, OczyError | OSError) else "".join(traceback.format_exception(error))
    )


def as_api_error(error: Exception) -> ApiError:
    """The server's own faults name its files, so the details go to its console and not to the client."""
    if isinstance(error, ApiError):
        return error
    notice(f"A request failed: {described(error)}")
    status = 503 if isinstance(error, TransientError) else 500
    return ApiError(status, "the server could not finish this request; its console says why")
