"""Server-sent events, kept as the bytes that they came in.

The libraries that parse them drop comments, which keep a slow connection alive, and cannot write them back.
"""

import re
from collections.abc import AsyncIterable, AsyncIterator

_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)


async def split_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Each with its blank line, which only the last may lack."""
    held = bytearray()
    async for chunk in chunks:
        start = max(0, len(held) - 3)
        held += chunk
        while found := _END.search(held, start):
            yield bytes(held[: found.end()])
            del held[: found.end()]
            start = 0
    if held:
        yield bytes(held)


def is_whole(event: bytes) -> bool:
    return _END.search(event[-4:]) is not None


def data_of(event: bytes) -> bytes:
    return b"\n".join(_DATA.findall(event))
