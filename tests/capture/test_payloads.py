import random
import struct

import numpy as np
import pytest
from scapy.contrib import mqtt
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import TCP, UDP

from capture import records
from tests.capture.packets import V4, parse

HEADER = bytes(V4 / TCP(flags="PA"))


def connect(password, client="sensor", name="MQTT", level=4):
    login = {"usernameflag": 1, "passwordflag": 1, "username": "admin", "password": password}
    return bytes(mqtt.MQTT() / mqtt.MQTTConnect(protoname=name, protolevel=level, clientId=client, **login))


def get(target):
    return b"GET %s HTTP/1.1\r\nHost: camera\r\n\r\n" % target


FROM_CLIENTS = [
    (80, get(b"/index.html?q=o'brien&share=100%"), "REQUEST"),
    (554, b"DESCRIBE rtsp://camera/1 RTSP/1.0\r\n", "REQUEST"),
    (80, get(b"/?id=1+UNION%20SELECT+2"), "INJECTION"),
    (80, get(b"/?id=1%27"), "INJECTION"),
    (80, get(b"/?x=;cat /etc/passwd"), "INJECTION"),
    (80, get(b"/?x=%;wget%20a"), "INJECTION"),
    (80, get(b"/?user=a&password=b"), "FORM"),
    (80, b"POST /login HTTP/1.1\r\n", "FORM"),
    (80, b"GET / HTTP/1.0\r\n\r\n", "PROBE"),
    (21, b"PASS secret\r\n", "TRY"),
    (21, b"PASV\r\n", "GRANT"),
    (22, b"SSH-2.0-OpenSSH_9.6\r\n", "BANNER"),
    (1883, connect("a"), "TRY"),
    (1883, connect("a", name="MQIsdp", level=3), "TRY"),
    (1883, connect("a" * 200), "HIDDEN_TRY"),
    (1883, bytes(mqtt.MQTT() / mqtt.MQTTPublish(topic="a/b", value="1")), "PUBLICATION"),
    (1883, bytes(mqtt.MQTT() / mqtt.MQTTPublish(topic="$SYS/b", value="1" * 20_000))[:1400], "PUBLICATION"),
    (1883, b"\x82\x06\x00\x01\x00\x01#\x00", "PUBLICATION"),
    (1883, b"\x82\x07\x00\x01\x00\x00\x01#\x00", "PUBLICATION"),  # version 5
    (502, bytes.fromhex("0001 0000 0006 01 03 0010 0002"), "POLL"),
    (502, b"not Modbus at all", "NO_MESSAGE"),
]
FROM_SERVERS = [
    (80, b"HTTP/1.1 204 No Content\r\n", "SUCCESS"),
    (554, b"RTSP/1.0 401 Unauthorized\r\n", "CHALLENGE"),
    (80, b"HTTP/1.0 404 Not Found\r\n", "NO_SUCH_PAGE"),
    (80, b"HTTP/1.1 500 Oops\r\n", "NO_MESSAGE"),
    (80, b"\x82\x06binary", "NO_MESSAGE"),  # WebSocket
    (21, b"230 Welcome\r\n", "GRANT"),
    (21, b"530 Login incorrect\r\n", "DENIAL"),
    (23, b"\xff\xfb\x01\r\0Password: ", "PROMPT"),
    (2323, b"\r\nLogin incorrect\r\nlogin: ", "DENIAL"),
    (23, b"\r\n~ # ", "GRANT"),
    (1883, b"\x20\x02\x00\x00", "GRANT"),
    (1883, b"\x20\x02\x00\x05", "DENIAL"),
    (1883, b"\x20\x03\x00\x86\x00", "DENIAL"),
    (1883, b"\x20\x00", "NO_MESSAGE"),
    (502, bytes.fromhex("0001 0000 0003 01 83 02"), "NO_SUCH_REGISTER"),
]
MESSAGES = [((40000, port), *rest) for port, *rest in FROM_CLIENTS]
MESSAGES += [((port, 40000), *rest) for port, *rest in FROM_SERVERS]
MESSAGES += [((2323, 21), b"PASS from a port that Telnet uses\r\n", "TRY")]


def segment(payload, ports=(40000, 80)):
    size = struct.pack(">H", len(HEADER) + len(payload))
    return HEADER[:2] + size + HEADER[4:20] + struct.pack(">HH", *ports) + HEADER[24:] + payload


def read(*packets):
    return parse(*packets, link=101, gap_ms=100)[0]


@pytest.mark.parametrize(("ports", "payload", "message"), MESSAGES, ids=lambda value: str(value)[:30])
def test_a_message_is_not_taken_for_another(ports, payload, message):
    assert read(segment(payload, ports))["message"].tolist() == [getattr(records, message)]


@pytest.mark.parametrize(
    "login",
    [
        lambda password, _: b"PASS %s\r\n" % password.encode(),
        lambda password, noise: connect(password, client=noise),
        lambda password, noise: get(f"/?password={password}&time={noise}".encode()),
        lambda password, noise: get(f"/passwords?user=%61%64%6d%69%6e%31%32&pwd={password}&time={noise}".encode()),
    ],
    ids=["FTP", "MQTT", "HTTP", "HTTP with escapes"],
)
def test_a_try_has_another_gist_only_if_its_password_differs(login):
    first, again, other = read(*map(segment, (login("a", "1"), login("a", "22"), login("b", "1"))))["gist"]
    assert first == again != other


def test_dns_answers_differ_by_address_and_not_by_lifetime_or_case():
    def lookup(name, **answer):
        found = [DNSRR(rrname=name, **answer)] if answer else []
        return V4 / UDP() / DNS(id=7, qr=len(found), qd=DNSQR(qname=name), an=found).compress()

    queries = read(lookup("a.example"), lookup("A.eXample"), lookup("b.example"))
    answers = read(*(lookup("a.example", rdata=f"192.0.2.{n}", ttl=ttl) for n, ttl in ((1, 5), (1, 9), (2, 5))))
    for parsed, message in ((queries, records.QUERY), (answers, records.ANSWER)):
        assert parsed["message"].tolist() == [message] * 3
        assert parsed["gist"][0] == parsed["gist"][1] != parsed["gist"][2]
        assert set(parsed["gist"] & 0xFFFF) == {7}


def test_ciphertext_is_no_message_even_with_a_promising_start():
    rng = random.Random(1)
    starts = [b"\x10", b"\x20\x02", b"\x82\x3e", b"\x30\x7f\x00", b"\x32\x90\x01\x00", b""]
    payloads = [(start + rng.randbytes(64))[:64] for start in starts for _ in range(600)]
    assert np.count_nonzero(read(*map(segment, payloads))["message"]) <= 5  # a topic of a letter or two


def test_a_damaged_message_is_read_the_same_whatever_lies_around_it():
    """A read past the excerpt would find the trailer, or what an earlier packet left."""
    rng, packets = random.Random(2), []
    for ports, payload, _ in rng.choices(MESSAGES, k=4000):
        text = bytearray(payload[:20] + rng.choice([b"", b"%41" * 60, b"\xff" * 170, b"='" * 85]) + payload[20:])
        for _ in range(rng.randrange(3)):
            text[rng.randrange(min(len(text), 24))] = rng.randrange(256)
        packets.append(segment(bytes(text[: rng.randrange(1, 220)]), ports))
    backwards = read(*(packet + rng.randbytes(200) for packet in reversed(packets)))[::-1]
    assert read(*packets)[["message", "gist"]].tolist() == backwards[["message", "gist"]].tolist()
    assert len(set(backwards["message"])) > 10
