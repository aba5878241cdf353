# cython: boundscheck=True
"""Gives Python the constants of counters.pxd."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:

    def __getattr__(name: str) -> int:
        """The constants of the .pxd file."""
