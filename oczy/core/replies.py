"""What a user's message can be, and what the bundled reader says of one."""

from typing import Literal, get_args

ReplyKind = Literal["correction", "complaint", "instruction", "statement", "retraction", "none"]
REPLY_KINDS: tuple[ReplyKind, ...] = get_args(ReplyKind)
KIND_COLUMNS = tuple(f"p_kind_{kind}" for kind in REPLY_KINDS)
