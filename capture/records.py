# cython: boundscheck=True
"""The record layouts of records.pxd as NumPy types, and its constants, so that each is written once."""

from typing import TYPE_CHECKING

import cython
import numpy as np
from cython.cimports.capture.records import Frame, Frames, Packet, Packets

if TYPE_CHECKING:

    def __getattr__(name: str) -> int:
        """The constants of the .pxd file."""


def _layouts() -> tuple[np.dtype[np.void], np.dtype[np.void]]:
    packet = cython.declare(Packet[1])
    frame = cython.declare(Frame[1])
    packets: Packets = packet
    frames: Frames = frame
    return np.asarray(packets).dtype, np.asarray(frames).dtype


PACKET, FRAME = _layouts()
