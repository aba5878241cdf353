"""Tells how far a long job has come, whichever part of it is speaking."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """With no `show`, it is silent."""

    show: Callable[[str, float], None] | None = None
    start: float = 0.0
    width: float = 1.0
    prefix: str = ""

    def __call__(self, caption: str, share: float) -> None:
        if self.show:
            self.show(self.prefix + caption, self.start + self.width * min(share, 1))

    def part(self, number: float, count: float, name: str = "", parts: float = 1) -> "Progress":
        """The progress of `parts` of `count` equal parts, from the one with this number."""
        width = self.width / count
        return Progress(self.show, self.start + number * width, width * parts, self.prefix + f"{name}: " * bool(name))
