"""What the commands that read recordings and write files have in common."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from capture.batch import Batch
from capture.errors import InputError
from capture.recording import Recording
from gatewayd.log import log
from gatewayd.terminal import progress_bar


def read_with_progress(recording: Recording) -> Iterator[Batch]:
    """Afterwards it logs whatever could not be read."""
    gc.collect()  # the last recording's tables: large, but too few objects for the collector to notice
    with progress_bar() as show:
        for batch in recording:
            show(recording.path.name, recording.position / recording.size if recording.size else None)
            yield batch
    for fault in recording.faults():
        log.warning("%s", fault)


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
