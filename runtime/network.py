"""An ONNX graph on ONNX Runtime, which is imported only when a graph first runs."""

import ctypes
import mmap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capture.errors import InputError

TOLERANCE = 0.05  # of the largest known answer: processors round int8 arithmetic differently


def open_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", "/dev/null")  # no files
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    _release_code()
    return session


def _release_code() -> None:
    """Opening a graph touches far more of ONNX Runtime's code than running it does. Pages that are needed come back."""
    for mapping in Path("/proc/self/maps").read_bytes().splitlines():
        if b" r-xp " in mapping and b"/onnxruntime_pybind11_state" in mapping:
            start, end = (int(address, 16) for address in mapping.split()[0].split(b"-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def run_session(session: Any, sequences: NDArray[np.float32]) -> NDArray[np.float32]:
    """One at a time: int8 scales are taken over a whole input, so one entity would shift its batch-mates."""
    outputs = np.empty((len(sequences), session.get_outputs()[0].shape[1]), np.float32)
    for place, sequence in enumerate(np.ascontiguousarray(sequences, np.float32)):
        outputs[place] = session.run(None, {"sequence": sequence[None]})[0]
    return outputs


@dataclass(frozen=True)
class Network:
    """Maps a sequence, steps x features with the latest step last, to a vector."""

    graph: bytes
    questions: NDArray[np.float32]  # sequences
    answers: NDArray[np.float32]  # what they gave where the graph was made

    def __post_init__(self) -> None:
        if self.questions.ndim != 3 or self.answers.ndim != 2 or not 0 < len(self.questions) == len(self.answers):
            raise ValueError("a network has no known answers")

    @property
    def length(self) -> int:
        return int(self.questions.shape[1])

    @cached_property
    def session(self) -> Any:
        try:
            session = open_session(self.graph)
            error = np.abs(run_session(session, self.questions) - self.answers).max()
        except Exception as cause:  # ONNX Runtime's errors have no base class of their own
            raise InputError(f"the model's network is damaged ({str(cause).strip()[:200]})") from cause
        if not error <= TOLERANCE * np.abs(self.answers).max():
            raise InputError("the model's network does not give its known answers on this machine")
        return session

    def run(self, sequences: NDArray[np.float32]) -> NDArray[np.float32]:
        return run_session(self.session, sequences[:, -self.length :])
