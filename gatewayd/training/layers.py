"""The PyTorch modules. Each takes sequences x steps x features as the daemon has them: unscaled, with NaN."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn

from gatewayd.training.examples import Part, Values


class Sizes(NamedTuple):
    ramps: int  # for each feature, at most
    channels: tuple[int, ...]
    hidden: int
    embedding: int
    dropout: float


PRESETS = {"paper": Sizes(24, (64, 128, 256), 128, 64, 0.3), "edge": Sizes(8, (24, 32), 24, 16, 0.1)}


class Ramps(nn.Module):
    """Each feature becomes ramps that rise from 0 to 1 between its cut points, and a flag if it may be missing.

    Counts of bytes or microseconds span ten decades, and scaling to unit variance would put nearly every row at 0.
    Ramps are also bounded, so no input can stretch an int8 scale.
    """

    def __init__(self, part: Part, medians: Values, most: int) -> None:
        super().__init__()
        missing = np.isnan(part.values)
        squashed = np.arcsinh(np.where(missing, medians, part.values))
        cuts = [_cut_points(column, part, most) for column in squashed.T]
        self.medians = nn.Buffer(torch.tensor(medians))
        self.owners = nn.Buffer(torch.tensor(np.repeat(np.arange(len(cuts)), [len(one) - 1 for one in cuts])))
        self.starts = nn.Buffer(torch.tensor(np.concatenate([one[:-1] for one in cuts])))
        self.slopes = nn.Buffer(torch.tensor(1 / np.concatenate([np.diff(one) for one in cuts])))
        self.flagged = nn.Buffer(torch.tensor(np.flatnonzero(missing.any(axis=0))))
        self.width = len(self.owners) + len(self.flagged)

    def forward(self, values: Tensor) -> Tensor:
        missing = values.isnan()
        squashed = torch.where(missing, self.medians, values).asinh()
        ramps = ((squashed.index_select(-1, self.owners) - self.starts) * self.slopes).clamp(0, 1)
        return torch.cat([ramps, missing.index_select(-1, self.flagged).float()], -1) if len(self.flagged) else ramps


def _cut_points(column: Values, part: Part, most: int) -> NDArray[np.float32]:
    """Where a tree on this feature alone would split."""
    tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=most, min_samples_leaf=3, random_state=0)
    tree = tree.fit(column[:, None], part.labels, part.weights).tree_
    inner = tree.threshold[tree.children_left >= 0]
    return np.unique(np.array([column.min(), *inner, max(column.max(), column.min() + 1e-3)], np.float32))


class Convolution(nn.Conv1d):
    """On steps x channels, as a matrix product: ONNX Runtime's int8 product is fast, and its int8 Conv is slow."""

    def forward(self, maps: Tensor) -> Tensor:
        steps, kernel = maps.shape[1], self.kernel_size[0]
        if kernel > 1:
            padded = nn.functional.pad(maps, (0, 0, kernel // 2, kernel // 2))
            taps = (torch.arange(steps)[:, None] + torch.arange(kernel)).flatten()
            maps = padded.index_select(1, taps).reshape(len(maps), steps, -1)
        return nn.functional.linear(maps, self.weight.transpose(1, 2).flatten(1), self.bias)


class Block(nn.Module):
    """The paper's Eq. 3, with the projection that the skip needs where the channels change."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dropout: float) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, outputs, kernel)
        self.norm: nn.BatchNorm1d | None = nn.BatchNorm1d(outputs)
        self.finish = nn.Sequential(nn.ReLU(), nn.Dropout(dropout))
        self.skip = nn.Identity() if inputs == outputs else Convolution(inputs, outputs, 1)

    def forward(self, maps: Tensor) -> Tensor:
        convolved = self.convolution(maps)
        normed = self.norm(convolved.flatten(0, 1)).view_as(convolved) if self.norm else convolved
        result: Tensor = self.finish(normed) + self.skip(maps)
        return result

    def fold(self) -> None:
        """Once trained, the batch norm is only a scale and a shift, which the convolution can do."""
        if self.norm:
            self.convolution, self.norm = nn.utils.fuse_conv_bn_eval(self.convolution, self.norm), None


class Embedder(nn.Module):
    """Residual convolutions, pooling, BiLSTM, attention, projection.

    It is the latest step that is classed, and pooling blurs it with its neighbour. So the projection also sees
    that step's convolved features.
    """

    def __init__(self, ramps: Ramps, sizes: Sizes, length: int, heads: int, recurrent: str) -> None:
        super().__init__()
        widths, kernel = (ramps.width, *sizes.channels), 3 if length > 1 else 1  # alone, a step meets only one tap
        heads = heads if length > 2 else 1
        self.ramps = ramps
        self.blocks = nn.Sequential(*(Block(*pair, kernel, sizes.dropout) for pair in pairwise(widths)))
        self.pool = nn.MaxPool1d(2, ceil_mode=True) if length > 1 else nn.Identity()
        self.lstm = (
            nn.LSTM(widths[-1], sizes.hidden, bidirectional=recurrent == "bilstm") if recurrent != "none" else None
        )
        state = {"bilstm": 2 * sizes.hidden, "lstm": sizes.hidden, "none": widths[-1]}[recurrent]
        self.attention = nn.Sequential(nn.Linear(state, sizes.hidden), nn.Tanh(), nn.Linear(sizes.hidden, heads, False))
        self.project = nn.Sequential(nn.Linear(heads * state + widths[-1], sizes.embedding), nn.ReLU())

    def forward(self, sequence: Tensor) -> Tensor:
        maps = self.blocks(self.ramps(sequence))
        states = self.pool(maps.transpose(1, 2)).permute(
            2, 0, 1
        )  # steps first, or ONNX Runtime leaves the LSTM in float32
        states = self.lstm(states)[0] if self.lstm else states
        pooled = states[0]  # one step gets all of the attention
        if len(states) > 1:
            pooled = (self.attention(states).softmax(0)[..., None] * states[:, :, None]).sum(0)
        embedding: Tensor = self.project(torch.cat([pooled.flatten(1), maps[:, -1]], 1))
        return embedding


class WithMargins(nn.Module):
    """The embedding, then the output layer's margins as XGBoost counts them: one if there are two classes."""

    def __init__(self, classifier: nn.Sequential) -> None:
        super().__init__()
        self.embedder, self.output = classifier

    def forward(self, sequence: Tensor) -> Tensor:
        embedding = self.embedder(sequence)
        logits = self.output(embedding)
        return torch.cat([embedding, logits if logits.shape[1] > 2 else logits[:, 1:] - logits[:, :1]], 1)


class MetaLearner(nn.Module):
    """GTMLP-SRS's MLP. A row is its features and then the trees' evidence, to which the MLP adds a correction."""

    def __init__(self, ramps: Ramps, classes: int, neurons: int) -> None:
        super().__init__()
        self.ramps, self.classes = ramps, classes
        self.hidden = nn.Sequential(
            *(nn.Linear(ramps.width + classes, neurons), nn.ReLU(), nn.Dropout(0.1)),
            *(nn.Linear(neurons, neurons), nn.ReLU()),
        )
        self.output = nn.Linear(neurons, classes)
        nn.init.zeros_(self.output.weight)

    def forward(self, sequence: Tensor) -> Tensor:
        features, evidence = sequence[:, -1, : -self.classes], sequence[:, -1, -self.classes :]
        logits: Tensor = evidence + self.output(self.hidden(torch.cat([self.ramps(features), evidence / 4], 1)))
        return logits
