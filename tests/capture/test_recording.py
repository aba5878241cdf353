import bz2
import gzip
import lzma
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capture import recording as recording_module
from capture.errors import InputError
from tests.capture.logs import block, read
from tests.support import T0, pcap_bytes, read_all, write_scan

PACKET = bytes.fromhex("020000000002 020000000001 0800 4500001c000000004011 0000 c0000201 c0000202 04d2 0035 0008 0000")
THREE = pcap_bytes([(T0 + second, PACKET) for second in range(3)])


def pcapng(ticks, options=b"", order="<"):
    packet = struct.pack(f"{order}5I", 0, *divmod(ticks, 1 << 32), len(PACKET), len(PACKET)) + PACKET
    return (
        block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)
        + block(1, struct.pack(f"{order}HHI", 1, 0, 0) + options, order)
        + block(6, packet, order)
    )


@pytest.mark.parametrize(
    ("content", "time_ns"),
    [
        (pcapng(T0 * 10**6 + 5), T0 * 10**9 + 5000),
        (pcapng(T0 * 10**6 + 5, order=">"), T0 * 10**9 + 5000),
        (pcapng(T0 * 10**9 + 7, struct.pack("<HHB3x", 9, 1, 9)), T0 * 10**9 + 7),
        (pcapng(T0 * 1024 + 512, struct.pack("<HHB3x", 9, 1, 0x8A)), T0 * 10**9 + 500_000_000),
        (pcapng(3 * 10**6, struct.pack("<HHq", 14, 8, T0)), (T0 + 3) * 10**9),
    ],
    ids=["default", "big-endian", "nanoseconds", "binary", "offset"],
)
def test_pcapng_times_follow_the_interface(tmp_path, content, time_ns):
    assert read(tmp_path, content)[0]["time_ns"].tolist() == [time_ns]


def test_pcapng_conformance_files_give_the_packets_that_their_notes_list(data):
    paths = sorted((data / "formats/pcap/pcapng-conformance").glob("*.pcapng"))
    assert len(paths) == 48
    for path in paths:
        note = path.with_name(path.name[:7] + ".txt").read_text()
        _, recording = read_all(path)
        assert recording.records == sum(map(int, re.findall(r"[ES]PB: (\d+)", note))), path
        assert not recording.cut + recording.damage


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, bz2.compress])
def test_compression_changes_nothing(tmp_path, compress):
    plain = write_scan(tmp_path / "scan.pcap")
    assert np.array_equal(read(tmp_path, compress(plain.read_bytes()))[0], read_all(plain)[0])


@pytest.mark.parametrize("read_bytes", [1, 61, 4099])
def test_the_size_of_a_read_changes_nothing(tmp_path, monkeypatch, read_bytes):
    path = write_scan(tmp_path / "scan.pcap")
    whole, _ = read_all(path)
    monkeypatch.setattr(recording_module, "READ_BYTES", read_bytes)
    assert np.array_equal(read_all(path)[0], whole)


@pytest.mark.parametrize("missing", [1, len(PACKET), len(PACKET) + 15])
def test_a_cut_file_gives_everything_before_the_cut_and_says_where(tmp_path, missing):
    records, recording = read(tmp_path, THREE[:-missing])
    assert len(records) == 2
    assert f"cut short at byte {24 + 2 * (16 + len(PACKET))}" in recording.cut
    assert recording.complete


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress])
def test_a_cut_archive_gives_what_can_be_unpacked(tmp_path, compress):
    plain = write_scan(tmp_path / "scan.pcap")
    packed = compress(plain.read_bytes())
    records, recording = read(tmp_path, packed[: len(packed) * 3 // 4])
    whole, _ = read_all(plain)
    assert len(whole) // 2 < len(records) < len(whole)
    assert np.array_equal(records, whole[: len(records)])
    assert "cut short" in recording.cut


def test_damage_early_in_an_archive_keeps_the_packets_before_it(tmp_path):
    records, recording = read(tmp_path, gzip.compress(THREE) + b"junk")
    assert (len(records), recording.complete) == (3, False)


def test_damage_is_located_and_never_called_complete(tmp_path):
    records, recording = read(tmp_path, pcap_bytes([(T0, PACKET)]) + b"\xff" * 100)
    assert len(records) == 1
    assert f"damaged at byte {24 + 16 + len(PACKET)}" in recording.damage
    assert not recording.complete


def test_an_unsupported_link_type_is_named(tmp_path):
    _, recording = read(tmp_path, pcap_bytes([(T0, PACKET)], link=239))
    assert "NFLOG" in recording.faults()[0]
    assert not recording.complete


@pytest.mark.parametrize("content", [b"", b"\n", pcap_bytes([])])
def test_no_packets_is_no_error(tmp_path, content):
    _, recording = read(tmp_path, content)
    assert (recording.records, recording.complete, recording.faults()) == (0, True, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Dear diary\n", "not a pcap, pcapng or candump"),
        (b"time,id,data\n1,2,3\n", "decimal or hexadecimal"),
        (b"Label,Time,ID,Signal_1_of_ID\n0,0.1,244,258\n", "decoded signals"),
        ("(1.0) can0 123#00\n".encode("utf-16"), "UTF-8"),
        (b"PK\x03\x04" + bytes(30), "zip"),
        (b"MDF     3.30    " + bytes(60), "another version"),
        (b";$FILEVERSION=1.2\n", "TRC 1.2"),
        (b"Begin Triggerblock\n 1.0 1 10 Rx d 1 10\n", "does not give its base"),
        (b"***BUSMASTER Ver 3***\n***HEX***\n***RELATIVE MODE***\n0:0:0:0010 Rx 1 0x1 s 0\n", "relative times"),
    ],
    ids=range(9),
)
def test_a_file_that_would_be_misread_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


SEEDS = [pcap_bytes([(T0, PACKET)] * 3), pcapng(1, struct.pack("<HHB3xHHq", 9, 1, 6, 14, 8, 1)) * 2]
SEEDS += [b"(1.5) can0 123#0011\n (2020-01-01 10:00:00.1)  can1  RX - -  12345678  [02]  AA BB\n" * 2]
SEEDS += [pcap_bytes([(T0, bytes.fromhex("00000123 02000000 1122000000000000"))] * 3, link=227)]
SEEDS += [gzip.compress(SEEDS[0], mtime=0)]


@given(
    st.sampled_from(SEEDS),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=8),
    st.integers(0, 400),
)
@settings(max_examples=1500)
def test_any_damage_gives_records_or_a_clear_error(tmp_path, seed, edits, size):
    content = bytearray(seed)
    for at, value in edits:
        content[at % len(content)] = value
    try:
        records, recording = read(tmp_path, content[:size])
    except InputError as error:
        assert str(error).startswith(str(tmp_path))  # noqa: PT017
    else:
        assert len(records) + recording.skipped <= recording.records
        assert (records["time_ns"] >= 0).all()


@pytest.mark.parametrize("content", [SEEDS[0], SEEDS[2], b"1.5,0316,1,05,R\n"], ids=["pcap", "candump", "csv"])
def test_standard_input_is_read_without_the_libraries_of_other_formats(content):
    script = """
import pathlib, sys
from capture.recording import Recording
assert sum(len(batch.records) for batch in Recording(pathlib.Path("-")))
assert not {"can", "asammdf", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], input=content, check=True)
