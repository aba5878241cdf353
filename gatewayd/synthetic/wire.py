"""Writes generated traffic as a pcap of headers."""

import struct
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capture.records import ARP, GEONET, ICMP, LINK_ETHERNET, TCP, UDP
from gatewayd.synthetic.traffic import ARP_REQUEST, TEXTS, UNREACHABLE

HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def write_pcap(file: BinaryIO, rows: NDArray[np.void], snap: int = 0, header: bool = True) -> None:
    """Every packet is cut, or padded, to `snap` captured bytes: by default, to as few as hold all that is said."""
    snap = snap or (128 if rows["text"].any() else 72)
    if header:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, LINK_ETHERNET))
    is_arp = rows["protocol"] == ARP
    size = 20 + np.where(rows["protocol"] == TCP, 20, 8) + rows["payload"].astype(np.int64)
    microseconds = np.round(rows["time"] * 1e6).astype(np.int64)
    records = np.zeros((len(rows), 16 + max(snap, 72)), np.uint8)

    def put(offset: int, dtype: str, values: ArrayLike, where: ArrayLike = True) -> None:
        """Offsets count from the Ethernet header."""
        field = records[:, 16 + offset : 16 + offset + np.dtype(dtype).itemsize].view(dtype)[:, 0]
        np.copyto(field, values, "unsafe", where)

    for offset, values in enumerate((*np.divmod(microseconds, 10**6), snap, np.maximum(14 + size, snap))):
        put(4 * offset - 16, "<u4", values)
    for offset, hosts in ((0, rows["dst"]), (6, np.where(rows["station"], rows["station"], rows["src"]))):
        put(offset, ">u2", 0x0200)
        put(offset + 2, ">u4", hosts)
    to_all = (is_arp & (rows["detail"] == ARP_REQUEST)) | (rows["protocol"] == GEONET)
    records[to_all, 16 : 16 + 6] = 0xFF
    put(12, ">u2", np.where(rows["protocol"] > 0xFF, rows["protocol"], 0x0800))

    words = [0x4500, size, rows["serial"], rows["fragment"], 0x4000 | rows["protocol"] & 0xFF, 0]
    words += [half for name in ("src", "dst") for half in np.divmod(rows[name], 1 << 16)]
    words[5] = 0xFFFF - (sum(np.asarray(word, np.int64) for word in words) - 1) % 0xFFFF - 1
    for index, word in enumerate(words):
        put(14 + 2 * index, ">u2", word, ~is_arp)
    is_tcp, is_udp, is_icmp = (rows["protocol"] == protocol for protocol in (TCP, UDP, ICMP))
    put(34, ">u2", rows["src_port"], is_tcp | is_udp)
    put(36, ">u2", rows["dst_port"], is_tcp | is_udp)
    put(38, ">u2", size - 20, is_udp)
    put(38, ">u4", rows["seq"], is_tcp)
    put(42, ">u4", np.where(is_tcp, rows["ack"], rows["seq"]), is_tcp | is_udp)
    put(34, ">u4", rows["seq"], ~(is_tcp | is_udp | is_icmp | is_arp))
    put(46, ">u4", 0x5000FFFF | rows["detail"].astype(np.uint32) << 16, is_tcp)  # header size, flags, window

    for number in np.unique(rows["text"][rows["text"] > 0]).tolist():
        saying, words = np.flatnonzero(rows["text"] == number), list(TEXTS.values())[number]
        payloads = np.tile(np.frombuffer(words, np.uint8), (len(saying), 1))
        if (at := words.find(b"####")) >= 0:
            payloads[:, at : at + 4] = HEX[rows["word"][saying, None] >> np.array([12, 8, 4, 0]) & 15]
        start = 54 if is_tcp[saying[0]] else 44  # a datagram keeps two bytes of `seq`
        records[saying, 16 + start : 16 + start + len(words) - 2 * (start == 44)] = payloads[:, 2 * (start == 44) :]

    is_error = is_icmp & (rows["detail"] == UNREACHABLE)
    put(34, "u1", rows["detail"], is_icmp)
    put(38, ">u2", rows["src_port"], is_icmp & ~is_error)  # the echo's identifier
    for offset, dtype, values in (  # the UDP packet that an error quotes
        *((35, "u1", 3), (42, "u1", 0x45), (51, "u1", UDP), (54, ">u4", rows["dst"]), (58, ">u4", rows["src"])),
        *((62, ">u2", rows["dst_port"]), (64, ">u2", rows["src_port"])),
    ):
        put(offset, dtype, values, is_error)

    put(14, ">u8", 0x0001_0800_0604_0000 | rows["detail"].astype(np.uint64), is_arp)
    records[is_arp, 16 + 22 : 16 + 28] = records[is_arp, 16 + 6 : 16 + 12]
    put(28, ">u4", rows["src"], is_arp)
    put(38, ">u4", rows["dst"], is_arp)
    file.write(records[:, : 16 + snap].tobytes())
