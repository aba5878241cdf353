"""What every source hands on."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Domain: TypeAlias = Literal["ip", "can"]
Records: TypeAlias = NDArray[np.void]  # of records.PACKET or records.FRAME


class Batch(NamedTuple):
    """Records in the order of their capture. They are valid until the source is read again."""

    records: Records
    bus: str = ""  # the CAN bus that they came from; empty for IP
