"""What an import refuses. Each is far above any real log; docs/reference/log-formats.md lists them."""

RECORD_CHARS = 32 << 20
ID_CHARS = 1000
POSITION = 1_000_000_000
EXTRA_CHARS = 256 << 20  # a conversation's other columns, counted once for each turn that gets a copy

PACKING_DEPTH = 3
TAR_MEMBERS = 200_000
UNPACKED_FLOOR = 256 << 20
UNPACKED_RATIO = 200
UNPACKED_CEILING = 32 << 30

REJECTED_IN_A_ROW = 10_000
BLANK_ROWS = 2_000_000  # a spreadsheet may save all of its 1,048,576

TOO_LARGE = f"larger than the limit of {RECORD_CHARS >> 20} MiB for one record"


def unpacked_bytes(packed_bytes: int) -> int:
    return min(max(UNPACKED_FLOOR, UNPACKED_RATIO * packed_bytes), UNPACKED_CEILING)
