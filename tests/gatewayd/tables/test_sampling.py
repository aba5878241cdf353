import tracemalloc

import numpy as np
import pytest

from gatewayd.tables.dataset import pasts
from gatewayd.tables.sampling import LIBRARY_MB, STRETCH_ROWS, Sampler


def sample(values, labels, chunk=20_000, **options):
    sampler = Sampler(1, LIBRARY_MB + 4, 0, **({"distinct": True, "runs": False} | options))
    for start in range(0, len(values), chunk):
        some, own = values[start : start + chunk].astype(np.float32), labels[start : start + chunk]
        sampler.add({0: some, "label": own, "class": own, "entity": some.astype(np.int64) % 50})
    return sampler.sample(), sampler.capacity


VALUES = np.arange(1_000_000)
LABELS = np.select([VALUES % 10_000 == 0, VALUES % 10 == 0], [2, 1], 0)


def test_a_rare_class_is_kept_whole_and_the_weights_give_back_the_counts():
    rows, capacity = sample(VALUES, LABELS)
    kept = np.bincount(rows["label"])
    assert kept[2] == 100
    assert kept[0] == kept[1] == (capacity - 100) // 2
    assert np.bincount(rows["label"], rows["weight"]) == pytest.approx(np.bincount(LABELS), rel=0.1)
    assert rows[0].mean() == pytest.approx(500_000, rel=0.05)  # from the whole input, and not its start


def test_neither_order_nor_duplicates_change_the_sample():
    again = np.random.default_rng(0).permutation(np.concatenate([VALUES, VALUES[:300_000]]))
    assert set(sample(again, LABELS[again], chunk=7777)[0][0]) == set(sample(VALUES, LABELS)[0][0])


def test_memory_does_not_grow_with_the_input():
    peaks = []
    for count in (100_000, 1_000_000):
        tracemalloc.start()
        sample(VALUES[:count], LABELS[:count])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_an_entity_keeps_unbroken_runs_where_sequences_matter():
    rows, _ = sample(VALUES, np.zeros_like(LABELS), runs=True)
    assert rows["weight"].sum() == pytest.approx(len(VALUES))
    for entity in np.unique(rows["entity"]):
        gaps = np.diff(rows[0][rows["entity"] == entity])
        assert ((gaps == 50) | (gaps > STRETCH_ROWS)).all()


def test_a_past_is_the_entitys_own_in_time_order_and_ends_at_a_silence():
    rows = {"entity": np.array([7, 8, 7, 7, 7]), "time": np.array([3.0, 2, 1, 4, 1000])}
    assert pasts(rows, 5, 3).tolist() == [[2, 2, 0], [1, 1, 1], [2, 2, 2], [2, 0, 3], [4, 4, 4]]
