import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.errors import InputError
from gatewayd.pipeline import DEFAULT_MODELS
from runtime.bundle import MAX_BYTES, Bundle

SHIPPED = DEFAULT_MODELS / "can.bundle"


def edited(tmp_path, member, edit):
    with zipfile.ZipFile(SHIPPED) as old, zipfile.ZipFile(tmp_path / "edited", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)) if name == member else old.read(name))
    return tmp_path / "edited"


@pytest.mark.parametrize("domain", ["ip", "can"])
def test_a_bundle_survives_its_file(tmp_path, domain):
    shipped = Bundle.load(DEFAULT_MODELS / f"{domain}.bundle")
    (tmp_path / "copy").write_bytes(shipped.to_bytes())
    copy = Bundle.load(tmp_path / "copy")
    assert (copy.label, copy.schema.domain, copy.provenance) == (shipped.label, domain, shipped.provenance)


@pytest.mark.parametrize(
    ("member", "edit", "cause"),
    [
        ("manifest.json", lambda text: text.replace(b'"version": 1', b'"version": 2', 1), "format 2.*upgrade"),
        ("manifest.json", lambda text: text.replace(b"frames_1s", b"frames_2s"), "needs feature 'frames_2s'"),
        ("manifest.json", lambda text: text.replace(b'1,\n     "usual"', b'2,\n     "usual"'), "version 2"),
        ("manifest.json", lambda _: b"[" * 100_000, "damaged"),
        ("0/nodes", lambda table: table[:8] + b"\xff\xff\xff\x7f" + table[12:], "child out of range"),
        ("0/leaves", lambda table: bytes(len(table)), "known answers"),
        ("0/leaves", lambda table: table[:-8], "damaged"),
        ("0/leaves", lambda _: bytes(MAX_BYTES), "unpacks to over"),
    ],
)
def test_a_bad_bundle_is_refused_with_the_cause(tmp_path, member, edit, cause):
    with pytest.raises(InputError, match=cause):
        Bundle.load(edited(tmp_path, member, edit))


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(tmp_path, at, change):
    content = bytearray(SHIPPED.read_bytes())
    content[-1 - at % len(content)] ^= change
    (tmp_path / "changed").write_bytes(content)
    try:
        label = Bundle.load(tmp_path / "changed").label
    except InputError:
        return
    assert label == Bundle.load(SHIPPED).label
