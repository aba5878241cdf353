"""What the daemon needs of a live source."""

from typing import Protocol

from capture.batch import Batch


class LiveSource(Protocol):
    """Opens when it is made. Making or reading one raises InputError if the interface cannot be used."""

    def read(self, timeout_s: float) -> Batch:
        """What has arrived, waiting up to `timeout_s` for something. It may be empty."""

    def losses(self) -> dict[str, int]:
        """Records that went unanalysed since the last call, by cause."""

    def close(self) -> None: ...
