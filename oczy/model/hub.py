"""Fetches models from Hugging Face. A copy in its cache is used as it is, with no request."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from oczy.core.errors import OczyError, TransientError
from oczy.core.progress import notice


def fetched(repo: str, fetch: Callable[[bool], Path], failure: str) -> Path:
    """`fetch` is told whether to stay offline. `failure` is the message, with {} for the cause."""
    from huggingface_hub import constants
    from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return fetch(True)
    except FileNotFoundError:
        notice(f"Fetching {repo} from Hugging Face")
    try:
        return fetch(False)
    except OczyError:
        raise
    except GatedRepoError as error:
        raise OczyError(
            f"{repo}: this model is gated. Accept its terms at {constants.ENDPOINT}/{repo}, then sign in "
            "to that account with `hf auth login` or set HF_TOKEN"
        ) from error
    except RemoteEntryNotFoundError as error:
        file = unquote(error.response.url.path).rpartition("/")[2]
        raise OczyError(f"{repo}: {failure.format(f'it has no file {file}')}") from error
    except Exception as error:  # the client passes on the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0]
        status = getattr(getattr(error, "response", None), "status_code", None)
        refused = status in (401, 403, 404) or type(error) is FileNotFoundError
        raise (OczyError if refused else TransientError)(f"{repo}: {failure.format(cause)}") from error
