import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.errors import InputError
from gatewayd.pipeline import DEFAULT_MODELS
from runtime import archive

SHIPPED = DEFAULT_MODELS / "can.bundle"
with zipfile.ZipFile(SHIPPED) as shipped:
    MANIFEST = shipped.read("manifest.json")
MEMBERS = json.loads(MANIFEST)["detectors"][0]["model"]["members"]
NODES, LEAVES = (MEMBERS[0]["forest"][table]["file"] for table in ("nodes", "leaves"))
GRAPH, ANSWERS = (MEMBERS[-1]["network"][part]["file"] for part in ("graph", "answers"))


def edited(tmp_path, member, edit):
    with zipfile.ZipFile(SHIPPED) as old, zipfile.ZipFile(tmp_path / "edited", "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name == member else old.read(name))
    return tmp_path / "edited"


@pytest.mark.parametrize("domain", ["ip", "can"])
def test_a_bundle_survives_its_file(domain):
    path = DEFAULT_MODELS / f"{domain}.bundle"
    shipped = archive.load(path)
    copy = archive.unpack(archive.pack(shipped))
    assert (copy.label, copy.schema.domain, copy.provenance) == (shipped.label, domain, shipped.provenance)


@pytest.mark.parametrize(
    ("member", "edit", "cause"),
    [
        ("manifest.json", lambda text: text.replace(b'"version": 1', b'"version": 2', 1), "format 2.*upgrade"),
        ("manifest.json", lambda text: text.replace(b"frames_1s", b"frames_2s"), "needs feature 'frames_2s'"),
        ("manifest.json", lambda text: text.replace(b'[], "version": 1', b'[], "version": 2'), "version 2"),
        ("manifest.json", lambda _: b"[" * 100_000, "damaged"),
        (NODES, lambda table: table[:8] + b"\xff\xff\xff\x7f" + table[12:], "child out of range"),
        (LEAVES, lambda table: bytes(len(table)), "known answers"),
        (LEAVES, lambda table: table[:-8], "damaged"),
        (GRAPH, lambda graph: graph[: len(graph) // 2], "network is damaged"),
        (ANSWERS, lambda table: table[4:] + table[:4], "network does not give its known answers"),
    ],
)
def test_a_bad_bundle_is_refused_with_the_cause(tmp_path, member, edit, cause):
    with pytest.raises(InputError, match=cause):
        archive.load(edited(tmp_path, member, edit)).start()


def test_a_bundle_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", SHIPPED.stat().st_size)
    with pytest.raises(InputError, match="unpacks to over"):
        archive.load(SHIPPED)


@given(st.data())
def test_any_value_in_the_manifest_is_refused_or_usable(tmp_path, data):
    manifest = holder = json.loads(MANIFEST)
    while True:
        place = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[place], dict | list) or not holder[place] or data.draw(st.integers(0, 9)) == 9:
            break
        holder = holder[place]
    holder[place] = data.draw(st.sampled_from([None, -1, 0, 10**12, 0.5, "x", [], {}, [1], True]))
    try:
        bundle = archive.load(edited(tmp_path, "manifest.json", lambda _: json.dumps(manifest)))
    except InputError:
        return
    for detector in bundle.detectors:
        rows = np.ones((1, detector.model.length, len(detector.inputs)), np.float32)
        assert detector.model.probabilities(rows).shape == (1, len(detector.classes))


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(tmp_path, at, change):
    content = bytearray(SHIPPED.read_bytes())
    content[-1 - at % len(content)] ^= change
    (tmp_path / "changed").write_bytes(content)
    try:
        label = archive.load(tmp_path / "changed").label
    except InputError:
        return
    assert label == archive.load(SHIPPED).label
