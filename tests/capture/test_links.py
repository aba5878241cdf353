"""The public samples of each format and link, beside tshark."""

import gc
import json
import lzma
import re
import shutil
import struct
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from features.subjects import address_text
from gatewayd import cli
from tests.capture.packets import ETHER, SEGMENT, V4
from tests.support import read_all, require

REFUSED = {
    "radiotap-wpa-handshake.pcapng": "802.11 radiotap",
    "EthDot3.pcap": "Ethernet",
    "microsecs.pcap": "Ethernet",
    "nanosecs.pcap": "Ethernet",
    "microsecs_big_endian.pcap": "netlink",
    "nflogPacket.pcap": "NFLOG",
}
ADDRESSES = {
    "ip": ("ip.src", "ip.dst"),
    "ipv6": ("ipv6.src", "ipv6.dst"),
    "arp": ("arp.src.proto_ipv4", "arp.dst.proto_ipv4"),
    "gnw": ("eth.src", "eth.dst"),
}
UNOPENED = re.compile(":icmp|:l2tp|:gre:ppp")  # what an error quotes, L2TP and PPTP
ADVERTISED = "icmpv6.nd.na.target_address"
NEXT_HOP = "ip.cur_rt"  # the destination in the header of a source-routed packet
FIELDS = [
    "frame.encap_type",
    "frame.protocols",
    ADVERTISED,
    NEXT_HOP,
    *(field for pair in ADDRESSES.values() for field in pair),
]


def dissect(path):
    """Each packet's innermost addresses, or None."""
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    command = ["tshark", "-nr-", "-oip.defragment:FALSE", "-oipv6.defragment:FALSE", "-Tfields"]
    result = subprocess.run(command + [f"-e{name}" for name in FIELDS], input=content, capture_output=True, check=True)
    found = []
    for line in result.stdout.decode().splitlines():
        row = dict(zip(FIELDS, line.split("\t"), strict=True))
        layers = [name for name in UNOPENED.split(row["frame.protocols"])[0].split(":") if name in ADDRESSES]
        if layers:
            src, dst = (row[name].split(",")[layers.count(layers[-1]) - 1] for name in ADDRESSES[layers[-1]])
            found.append((row[ADVERTISED] or src, row[NEXT_HOP] or dst))
        elif row["frame.encap_type"]:  # else a custom block
            found.append(None)
    return found


@pytest.fixture
def scan(capsys, monkeypatch):
    """`gatewayd scan` in this process, for speed. Gives the exit status and the summary."""

    def run(path):
        status = cli.main(["scan", str(path), "--format", "json"])
        return status, json.loads(capsys.readouterr().out.splitlines()[-1])

    monkeypatch.setattr(cli, "log_to_stderr", lambda: None)
    yield run
    gc.unfreeze()


def test_every_sample_gives_the_packets_and_addresses_of_tshark_or_a_refusal_that_names_its_link(data, scan):
    require(shutil.which("tshark"), "tshark is not installed")
    paths = sorted((data / "formats/pcap").rglob("*.*cap*"))
    assert len(paths) == 93
    with ThreadPoolExecutor(2) as pool:
        for path, theirs in zip(paths, pool.map(dissect, paths), strict=True):
            status, summary = scan(path)
            assert summary["records"] == len(theirs), path
            if path.name in REFUSED:
                assert status == cli.BAD_INPUT, path
                assert REFUSED[path.name] in summary["faults"][-1]
                continue
            assert status == cli.DONE, path
            parsed, recording = read_all(path)
            ours = Counter((address_text(one["src"]), address_text(one["dst"])) for one in parsed)
            expected = Counter(filter(None, theirs))
            assert ours.keys() == expected.keys(), path
            assert ours <= expected, path
            assert (expected - ours).total() == recording.copies, path


@pytest.mark.parametrize(("link", "name"), [(104, "Cisco HDLC"), (147, "147")])
def test_one_unsupported_interface_keeps_a_capture_from_being_clean(tmp_path, scan, link, name):
    packet = bytes(ETHER / V4 / SEGMENT).ljust(60, b"\0")
    blocks = [(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for number, kind in enumerate((1, link)):
        blocks += [(1, struct.pack("<II", kind, 0)), (6, struct.pack("<5I", number, 0, 0, 60, 60) + packet)]
    path = tmp_path / "two.pcapng"
    path.write_bytes(b"".join(struct.pack(f"<II{len(b)}sI", kind, len(b) + 12, b, len(b) + 12) for kind, b in blocks))
    status, summary = scan(path)
    assert (status, summary["records"], summary["skipped"]) == (cli.BAD_INPUT, 2, 1)
    assert f"unsupported link type {name}" in summary["faults"][0]
