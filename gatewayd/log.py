"""Messages on standard error, one line each."""

import logging
import sys

log = logging.getLogger("gatewayd")


def printable(text: str) -> str:
    """Escapes control characters, so that a file's name or a broker's words cannot forge a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _OneLine(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:  # sys.stderr is looked up each time, because a progress bar replaces it
            print(f"gatewayd: {printable(record.getMessage())}", file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def log_to_stderr() -> None:
    log.handlers = [_OneLine()]
    log.propagate = False
    log.setLevel(logging.INFO)
