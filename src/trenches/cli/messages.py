"""Messages on standard error."""

from trenches.output.terminal import printable, tell


def show_message(level: str, text: str) -> None:
    tell(f"{level}: {printable(text)}")
