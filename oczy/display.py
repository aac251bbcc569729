"""Counts and users' text, as they are shown to a person."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Control characters as escapes, so that a terminal shows them and does not obey them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
