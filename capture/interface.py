"""Live IP capture from a Linux network interface: through a TPACKET_V3 ring, or through scapy.

Both only ever read their socket. scapy is imported only where a source asks for it or for a filter.
"""

import ctypes
import errno
import logging
import mmap
import os
import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from capture.batch import Batch
from capture.errors import InputError
from capture.parser import PacketParser
from capture.records import LINK_ETHERNET, LINK_RADIOTAP, LINK_RAW, LINK_WIFI
from capture.ringwalk import RingDecoder

SNAP_BYTES = 256  # every header that the parser reads, behind tags and IPv6 extensions
BLOCK_BYTES = 1 << 16  # a multiple of every page size that ARM kernels use
BLOCK_TIMEOUT_MS = 50

# linux/if_packet.h, if_ether.h, if_arp.h, filter.h and asm-generic/socket.h
SOL_PACKET = 263
PACKET_ADD_MEMBERSHIP, PACKET_RX_RING, PACKET_STATISTICS, PACKET_VERSION = 1, 5, 6, 10
PACKET_IGNORE_OUTGOING = 23
PACKET_MR_PROMISC = 1
TPACKET_V3 = 2
ETH_P_ALL = 3
SO_ATTACH_FILTER = 26
BPF_RETURN = 0x06
ARPHRD_ETHER, ARPHRD_CAN, ARPHRD_PPP, ARPHRD_RAWIP, ARPHRD_LOOPBACK, ARPHRD_NONE = 1, 280, 512, 519, 772, 65534
ARPHRD_TUNNEL, ARPHRD_TUNNEL6, ARPHRD_SIT, ARPHRD_IPGRE, ARPHRD_IP6GRE = 768, 769, 776, 778, 823
ARPHRD_IEEE80211, ARPHRD_IEEE80211_RADIOTAP = 801, 803
LINKS = {
    ARPHRD_ETHER: LINK_ETHERNET,
    ARPHRD_LOOPBACK: LINK_ETHERNET,
    ARPHRD_PPP: LINK_RAW,
    ARPHRD_RAWIP: LINK_RAW,
    ARPHRD_NONE: LINK_RAW,
    ARPHRD_TUNNEL: LINK_RAW,
    ARPHRD_TUNNEL6: LINK_RAW,
    ARPHRD_SIT: LINK_RAW,
    ARPHRD_IPGRE: LINK_RAW,  # with no fixed peer it shows the outer headers too, which the parser opens
    ARPHRD_IP6GRE: LINK_RAW,
    ARPHRD_IEEE80211: LINK_WIFI,
    ARPHRD_IEEE80211_RADIOTAP: LINK_RADIOTAP,
}


class _Capture:
    """The part of a capture that does not depend on how packets leave the socket."""

    def __init__(self, name: str, parser: PacketParser) -> None:
        self.name = name
        self._parser = parser
        self._skipped = self._encrypted = 0
        with self._explained(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as probe:
            probe.bind((name, 0))
            self._hardware = probe.getsockname()[3]
        if self._hardware == ARPHRD_CAN:
            raise InputError(f"{name} is a CAN interface; watch it with --can, or `can:` in the config")
        if self._hardware not in LINKS:
            raise InputError(f"{name} has link type ARPHRD {self._hardware}; Ethernet, 802.11 and raw IP are supported")
        self._link = LINKS[self._hardware]

    def _attach(self, sock: socket.socket, expression: str | None, promiscuous: bool) -> None:
        self._socket = sock
        self._poll = select.poll()
        self._poll.register(sock, select.POLLIN)
        program = _compile_filter(expression, self._link) if expression else [(BPF_RETURN, 0, 0, SNAP_BYTES)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))
        if self._hardware == ARPHRD_LOOPBACK:  # which shows each packet going out and again coming in
            sock.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        if promiscuous:
            request = struct.pack("iHH8s", socket.if_nametoindex(self.name), PACKET_MR_PROMISC, 0, b"")
            sock.setsockopt(SOL_PACKET, PACKET_ADD_MEMBERSHIP, request)

    def _wait(self, timeout_s: float) -> bool:
        events = self._poll.poll(timeout_s * 1000)
        if events and events[0][1] & select.POLLERR:
            with self._explained():
                code = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                raise OSError(code, os.strerror(code))
        return bool(events)

    def losses(self) -> dict[str, int]:
        _, dropped = struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        encrypted = self._parser.encrypted - self._encrypted
        skipped = self._parser.skipped - self._skipped
        self._skipped, self._encrypted = self._parser.skipped, self._parser.encrypted
        return {"dropped by the kernel": dropped, "malformed": skipped - encrypted, "encrypted": encrypted}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            names = ", ".join(name for _, name in socket.if_nameindex())
            advice = {
                errno.EPERM: "capturing needs CAP_NET_RAW; run as root, or give the service "
                "AmbientCapabilities=CAP_NET_RAW",
                errno.ENODEV: f"no such interface; this machine has {names}",
                errno.ENETDOWN: f"the interface is down; bring it up with `ip link set {self.name} up`",
            }
            raise InputError(f"{self.name}: {advice.get(error.errno or 0, error)}") from error


class RingCapture(_Capture):
    """The kernel writes packet headers into shared memory, and no system call is made per packet."""

    def __init__(self, name: str, expression: str | None, promiscuous: bool, buffer_bytes: int) -> None:
        self._decoder = RingDecoder()
        super().__init__(name, self._decoder)
        blocks = buffer_bytes // BLOCK_BYTES
        with self._explained():
            sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # deaf until it is bound
            self._attach(sock, expression, promiscuous)
            sock.setsockopt(SOL_PACKET, PACKET_VERSION, TPACKET_V3)
            layout = struct.pack("7I", BLOCK_BYTES, blocks, BLOCK_BYTES, blocks, BLOCK_TIMEOUT_MS, 0, 0)
            sock.setsockopt(SOL_PACKET, PACKET_RX_RING, layout)
            self._ring = mmap.mmap(sock.fileno(), blocks * BLOCK_BYTES)
            sock.bind((name, ETH_P_ALL))

    def read(self, timeout_s: float) -> Batch:
        if self._wait(timeout_s):
            self._decoder.drain(self._ring, BLOCK_BYTES, self._link)
        return Batch(self._decoder.take())

    def close(self) -> None:
        self._ring.close()
        self._socket.close()


class ScapyCapture(_Capture):
    """scapy's listening socket, read as raw bytes: one system call per packet, and no dissection."""

    def __init__(self, name: str, expression: str | None, promiscuous: bool, buffer_bytes: int) -> None:
        super().__init__(name, PacketParser())
        logging.getLogger("scapy.runtime").setLevel(logging.ERROR)  # it warns of layers that we never load
        from scapy.arch.linux import L2ListenSocket
        from scapy.config import conf

        with self._explained():
            conf.ifaces.reload()
            self._scapy = L2ListenSocket(iface=name, promisc=False, nofilter=1)
            self._attach(self._scapy.ins, expression, promiscuous)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)

    def read(self, timeout_s: float) -> Batch:
        room = True
        while room and self._wait(timeout_s):
            with self._explained():
                _, data, seconds = self._scapy.recv_raw(SNAP_BYTES)
            room = self._parser.add(data or b"", self._link, round((seconds or time.time()) * 1e9))
            timeout_s = 0
        return Batch(self._parser.take())

    def close(self) -> None:
        self._scapy.close()


def _compile_filter(expression: str, link: int) -> list[tuple[int, int, int, int]]:
    """The BPF program for a tcpdump expression, changed to keep only the first SNAP_BYTES of a packet."""
    from scapy.arch.common import compile_filter
    from scapy.error import Scapy_Exception

    try:
        program = compile_filter(expression, linktype=link)
    except ImportError as error:
        raise InputError("a filter needs libpcap; install it (on Debian: apt install libpcap0.8)") from error
    except Scapy_Exception as error:
        raise InputError(str(error)) from error
    return [
        (step.code, step.jt, step.jf, SNAP_BYTES if step.code == BPF_RETURN and step.k else step.k & 0xFFFFFFFF)
        for step in program.bf_insns[: program.bf_len]
    ]
