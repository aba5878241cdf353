"""Two test hosts in network namespaces of their own, joined by a veth pair and to nothing else."""

import ctypes
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import require

CLONE_NEWNET = 0x40000000
CLIENT, GATEWAY = "192.0.2.1", "192.0.2.2"
CLIENT_V6, GATEWAY_V6 = "2001:db8::1", "2001:db8::2"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def inside(namespace):
    """Sockets, threads and processes made meanwhile belong to the namespace."""
    setns = ctypes.CDLL(None).setns
    with Path("/proc/thread-self/ns/net").open() as before, Path("/run/netns", namespace).open() as wanted:
        assert setns(wanted.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(before.fileno(), CLONE_NEWNET) == 0


class Hosts:
    """While it is entered, the test runs on the gateway. Each host's interface is `lan`."""

    def __enter__(self):
        require(os.geteuid() == 0, "network namespaces need root")
        self.client, self.gateway = f"gatewayd-{os.getpid()}-client", f"gatewayd-{os.getpid()}-gateway"
        with ExitStack() as stack:
            for name in (self.client, self.gateway):
                ip(f"netns add {name}")
                stack.callback(ip, f"netns del {name}")
            self.plug_in()
            stack.enter_context(inside(self.gateway))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def plug_in(self):
        ip(f"link add lan netns {self.client} type veth peer name lan netns {self.gateway}")
        for name, v4, v6 in ((self.client, CLIENT, CLIENT_V6), (self.gateway, GATEWAY, GATEWAY_V6)):
            ip(f"-n {name} addr add {v4}/30 dev lan")
            ip(f"-n {name} addr add {v6}/126 dev lan nodad")
            ip(f"-n {name} link set lo up")
            ip(f"-n {name} link set lan up")

    def knock(self, ports, target=GATEWAY):
        """The client tries to connect to each of these closed ports of the gateway."""
        with inside(self.client):
            for port in ports:
                with socket.socket(socket.AF_INET6 if ":" in target else socket.AF_INET) as sock:
                    sock.settimeout(3)
                    assert sock.connect_ex((target, port)) != 0

    def send(self, count, port=9):
        with inside(self.client), socket.socket(type=socket.SOCK_DGRAM) as sock:
            for _ in range(count):
                sock.sendto(bytes(1000), (GATEWAY, port))
