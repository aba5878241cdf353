"""Writes a file whole, or not at all."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from capture.errors import InputError


@contextmanager
def replacing(output: Path, inputs: Sequence[Path | None]) -> Iterator[Path]:
    """Yields a path to write. It becomes `output` only if all goes well, so a failure leaves the old file."""
    if output.is_dir():
        raise InputError(f"{output}: is a folder; name a file")
    if output.exists() and not output.is_file():  # /dev/stdout or a pipe
        yield output
        return
    if output.exists() and any(path and path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output}: is also an input, and would be overwritten")
    target = output.resolve()
    draft = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        draft.touch()
    except OSError as error:
        raise InputError(f"{output}: cannot be written: {error.strerror}") from error
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
