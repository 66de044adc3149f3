"""Makes text from files and devices safe to print."""


def escape_unprintable(text: str) -> str:
    """Return one line that cannot move a terminal's cursor or change its colors."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
