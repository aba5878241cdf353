"""Sends the outbox over MQTT 5 at QoS 1. A message leaves the outbox only when the broker accepts it.

paho's thread runs the callbacks, under its own lock. They only leave a note; `pump`, on the daemon's thread, acts.
"""

import json
import queue
import socket
import ssl
import sys
import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from capture.errors import InputError
from gatewayd import __version__
from gatewayd.config import Mqtt
from gatewayd.connections import OwnConnections
from gatewayd.log import log
from gatewayd.store import Store

IN_FLIGHT = 10  # paho's own queue is unbounded, so it is never handed more than this
RETRY_S = 30.0  # for messages that the broker refused
KEEPALIVE_S = 60


class _Client(Client):
    """Keeps paho's traffic out of detection. It has no public hook for either part, so tests pin both."""

    def __init__(self, name: str, connections: OwnConnections) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, name, protocol=MQTTv5)
        self._connections = connections

    def _create_socket_connection(self) -> socket.socket:
        """`on_socket_open` is not called if TLS fails, and a run of such attempts looks like password guessing."""
        return self._connections.connect(self.host, self.port, self.connect_timeout)

    def _thread_main(self) -> None:
        """paho wakes this thread over loopback TCP, a packet for each message, which a backlog would make a flood."""
        self._reset_sockets(sockpair_only=True)
        self._sockpairR, self._sockpairW = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        super()._thread_main()


class Uplink:
    def __init__(self, settings: Mqtt, gateway: str, wake: Callable[[], None], connections: OwnConnections) -> None:
        self._settings = settings
        self._gateway = gateway
        self._wake = wake
        self._answers: queue.SimpleQueue[tuple[int, ReasonCode]] = queue.SimpleQueue()
        self._in_flight: dict[int, int] = {}  # outbox numbers, by message ID
        self._cursor = 0  # the last outbox number handed to paho
        self._retry_at: float | None = None
        self._last_said = ""
        self._learning: dict[str, float] = {}
        self._client = client = _Client(f"gatewayd-{gateway}", connections)
        if settings.tls:
            client.tls_set_context(_tls_context(settings))
        client.will_set(*self._status("offline"), qos=1, retain=True)
        client.reconnect_delay_set(1, 30)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._say(f"cannot connect: {sys.exception()}; events are kept meanwhile")
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish

    def start(self) -> None:
        self._client.connect_async(self._settings.host, self._settings.port, KEEPALIVE_S)
        self._client.loop_start()

    def pump(self, store: Store) -> bool:
        """Take in the broker's answers and send more. Returns whether any are awaited."""
        accepted = []
        while not self._answers.empty():
            message_id, reason = self._answers.get()
            number = self._in_flight.pop(message_id, None)
            if reason.is_failure:
                self._say(f"the broker refused a message ({reason}); it is kept and will be sent again")
                self._retry_at = self._retry_at or time.monotonic() + RETRY_S
            elif number is not None:
                accepted.append(number)
        if accepted:
            store.forget_sent(accepted)
        if self._retry_at and time.monotonic() > self._retry_at and not self._in_flight:
            self.rewind()
        if not self._client.is_connected():
            return False
        for number, topic, text in store.unsent(self._cursor, IN_FLIGHT - len(self._in_flight)):
            self._in_flight[self._client.publish(self._topic(topic), text, qos=1).mid] = self._cursor = number
        return bool(self._in_flight)

    def note_learning(self, source: str, share: float) -> None:
        """The retained status lists the sources that are still learning, each with the share that is done."""
        shares = self._learning | {source: round(share, 2)}
        self._learning = {name: done for name, done in shares.items() if done < 1}
        if self._client.is_connected():
            self._client.publish(*self._status("online"), qos=1, retain=True)

    def rewind(self) -> None:
        """Go through the outbox from its start."""
        self._in_flight.clear()
        self._cursor, self._retry_at = 0, None

    def close(self) -> None:
        """Asks the broker to publish the will. paho's thread is not waited for: it may be stuck in a connect."""
        self._client.on_disconnect = None
        self._client.disconnect(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))

    def _topic(self, leaf: str) -> str:
        return f"gatewayd/{self._gateway}/{leaf}"

    def _status(self, state: str) -> tuple[str, str]:
        status = {"type": "status", "gateway": self._gateway, "state": state, "version": __version__}
        return self._topic("status"), json.dumps(status | ({"learning": self._learning} if self._learning else {}))

    def _say(self, news: str) -> None:
        if news != self._last_said:
            self._last_said = news
            log.warning("%s: %s", self._settings.url, news)

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        self._say(f"the broker refused the connection: {reason}" if reason.is_failure else "connected")
        if not reason.is_failure:
            client.publish(*self._status("online"), qos=1, retain=True)
            self._wake()

    def _on_disconnect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if not self._last_said.startswith("the broker refused the connection"):
            self._say(f"the connection ended ({reason}); events are kept meanwhile")

    def _on_publish(self, _client: Client, _data: Any, message_id: int, reason: ReasonCode, _properties: Any) -> None:
        self._answers.put((message_id, reason))
        self._wake()


def _tls_context(settings: Mqtt) -> ssl.SSLContext:
    """Verifies the broker's certificate and name."""
    files = [settings.ca]
    try:
        context = ssl.create_default_context(cafile=settings.ca)
        if settings.cert:
            files = [settings.cert, settings.key]
            context.load_cert_chain(settings.cert, settings.key, password="")
    except OSError as error:
        names = ", ".join(str(file) for file in files if file)
        raise InputError(f"{names}: cannot be used for TLS: {error.strerror or error}") from error
    return context
