"""What the commands that read recordings have in common."""

import gc
from collections.abc import Iterator

from capture.batch import Batch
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
