"""Fits a PyTorch module, and turns it into a Network that ONNX Runtime serves."""

import copy
import logging
import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from numpy.typing import NDArray
from torch import nn

from gatewayd.progress import Progress
from gatewayd.training.examples import Values
from gatewayd.training.layers import Block
from gatewayd.training.learners import THREADS
from runtime.network import Network, open_session, run_session

BATCH = 256
LEAST_BATCHES = 16  # in a pass, so that a small table gets enough steps
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 0.01
PATIENCE = 0.4  # of the planned passes. The learning rate falls until the last, so late gains are common
QUESTIONS = 4
QUANTIZED = ["LSTM", "MatMul"]


class Lessons(NamedTuple):
    """Sequences, as places in a pool of rows."""

    pool: Values
    pasts: NDArray[np.int32]
    labels: NDArray[np.intp]
    weights: NDArray[np.float64]

    def sequences(self, some: slice | NDArray[np.intp]) -> Values:
        return self.pool[self.pasts[some]]

    def batches(self) -> Iterator[Values]:
        return (self.sequences(slice(start, start + 4 * BATCH)) for start in range(0, len(self.labels), 4 * BATCH))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves the caller's generator and threads as they were."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        torch.set_num_threads(THREADS)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def teach(module: nn.Module, lessons: Lessons, held: Lessons | None, epochs: int, progress: Progress) -> int:
    """The module gives logits. It is left at its best pass by the rows held back; that number is returned."""
    count, length = lessons.pasts.shape
    batches = max(min(LEAST_BATCHES, count // 8), math.ceil(count / BATCH), 1)
    optimizer = torch.optim.AdamW(module.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, epochs * batches + 20, pct_start=0.1)
    labels, weights = torch.tensor(lessons.labels), torch.tensor(lessons.weights, dtype=torch.float32)
    best = math.inf, epochs, module.state_dict()
    for epoch in range(1, epochs + 1):
        module.train()
        for number, some in enumerate(torch.randperm(count).tensor_split(batches)):
            progress(f"network, pass {epoch}", (epoch - 1 + number / batches) / epochs)
            sequences = torch.from_numpy(lessons.sequences(some.numpy()))
            logits = module(_shortened(sequences) if length > 1 else sequences)
            optimizer.zero_grad()
            torch.autograd.backward(
                (nn.functional.cross_entropy(logits, labels[some], reduction="none") * weights[some]).mean()
            )
            optimizer.step()
            schedule.step()
        if held:
            if (loss := loss_on(held, outputs(module, held))) < best[0]:
                best = loss, epoch, copy.deepcopy(module.state_dict())
            elif epoch - best[1] > PATIENCE * epochs:
                break
    module.load_state_dict(best[2])
    module.eval()
    return best[1]


def _shortened(sequences: torch.Tensor) -> torch.Tensor:
    """Half of them lose some of their past, as a new entity has none, or the network would lean on the past alone."""
    count, length, _ = sequences.shape
    firsts = torch.randint(1 - length, length, (count, 1)).where(torch.rand(count, 1) > 0.2, length - 1)
    return sequences[torch.arange(count)[:, None], torch.maximum(torch.arange(length), firsts)]


def outputs(module: nn.Module, lessons: Lessons) -> Values:
    module.eval()
    with torch.no_grad():
        return np.concatenate([module(torch.from_numpy(batch)).numpy() for batch in lessons.batches()])


def loss_on(lessons: Lessons, logits: Values) -> float:
    losses = nn.functional.cross_entropy(torch.from_numpy(logits), torch.tensor(lessons.labels), reduction="none")
    return float(np.average(losses.numpy(), weights=lessons.weights))


def export(module: nn.Module, lessons: Lessons, int8: bool) -> Network:
    """The graph takes exactly one sequence, so no int8 scale can be shared between entities."""
    questions = lessons.sequences(np.linspace(0, len(lessons.labels) - 1, QUESTIONS).astype(np.intp))
    module = copy.deepcopy(module).eval()
    for block in [part for part in module.modules() if isinstance(part, Block)]:
        block.fold()
    with _quiet():
        program = torch.onnx.export(module, (torch.from_numpy(questions[:1]),), input_names=["sequence"], verbose=False)
        assert program
        # The exporter leaves large weights to be rearranged at run time, and only constant ones can be quantized.
        onnxscript.optimizer.optimize(program.model, input_size_limit=1 << 26, output_size_limit=1 << 26)
        graph = program.model_proto
        for part in (
            graph.graph,
            *graph.graph.node,
            *graph.graph.value_info,
            *graph.graph.initializer,
            *graph.graph.input,
            *graph.graph.output,
        ):
            del part.metadata_props[:]  # stack traces, with this machine's paths
        graph = _quantized(graph) if int8 else graph
    packed = graph.SerializeToString()
    return Network(packed, questions, run_session(open_session(packed), questions))


def _quantized(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Seven-bit weights, because with eight an x86 processor without VNNI saturates and answers otherwise."""
    from onnxruntime import quantization  # after `runtime`, which turns its telemetry off

    del graph.graph.value_info[:]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        quantization.quantize_dynamic(graph, path, QUANTIZED, per_channel=True, reduce_range=True)
        quantized = onnx.load(path)
    if any(node.op_type == "LSTM" for node in quantized.graph.node):
        raise RuntimeError("this version of ONNX Runtime left the LSTM in float32")
    return quantized


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantizer have much to say that no user can act on."""
    level, handlers = logging.root.manager.disable, logging.root.handlers[:]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
        logging.root.handlers = handlers
