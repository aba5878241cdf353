# cython: boundscheck=True
"""Tells from the first bytes of a payload which message of a login, request or lookup it is.

It sets a packet's `message` and `gist`; records.pxd says what they mean. A password leaves only a digest.
It reads a copy that is padded with zeros, at offsets that are fixed or checked against the copy's size.
"""

import cython
from cython.cimports.capture.payloads import EXCERPT_BYTES, OPENERS, Excerpt, Target, mixed
from cython.cimports.capture.records import (
    ANSWER,
    BANNER,
    CHALLENGE,
    DENIAL,
    FIRST_GREETING,
    FORM,
    GRANT,
    HIDDEN_TRY,
    INJECTION,
    NO_SUCH_PAGE,
    NO_SUCH_REGISTER,
    POLL,
    PROBE,
    PROMPT,
    PUBLICATION,
    QUERY,
    REQUEST,
    SUCCESS,
    TRY,
    Packet,
)
from cython.cimports.libc.stdint import uint8_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, strchr, strcspn, strlen, strpbrk, strspn, strstr

# Lists of words, each ended by a bar. Request targets are compared in lower case, with their escapes undone.
METHODS = cython.declare(cython.p_char, b"GET |POST |HEAD |PUT |DELETE |OPTIONS |PATCH |DESCRIBE |")
GREETINGS = cython.declare(  # what scanners say to find out which service, and which product, they have reached
    cython.p_char,
    b"\r\n\r\n|HELP\r\n|GET / HTTP/1.0\r\n\r\n|OPTIONS / HTTP/1.0\r\n\r\n|OPTIONS / RTSP/1.0\r\n\r\n|GET /nice%20ports|"
    b"GET /nmaplowercheck|GET /.git/HEAD |GET /.env |GET /HNAP1 |GET /evox/about |POST /sdk |GET /server-status |",
)
LOGGED_IN = cython.declare(cython.p_char, b"230 |230-|235 |PASV\r|EPSV\r|PORT |")  # FTP and SMTP
TURNED_DOWN = cython.declare(cython.p_char, b"530 |535 |")
TELNET_REFUSALS = cython.declare(cython.p_char, b"ogin incorrect|ogin invalid|ogin failed|ad password|ccess denied|")
LOGIN_PAGES = cython.declare(cython.p_char, b"login|logon|signin|j_security_check|")
EXPLOITS = cython.declare(
    cython.p_char,
    b"union select|union all select|or 1=1|and 1=1|' or '|information_schema| sleep(|waitfor delay|<script|onerror=|"
    b"<?php|/etc/passwd|/etc/shadow|../../../|${jndi:|/bin/sh|cd /tmp|;wget |$(wget |`wget |;curl |;rm -|",
)
BAR = cython.declare(cython.int, 124)
NAME_END = cython.declare(cython.int, 52)  # as much of a DNS name as any capture of 128 bytes holds
MODBUS_PORT = cython.declare(cython.int, 502)
TOPIC_BYTES = cython.declare(cython.int, 8)
MQTT_PASSWORD_FLAG = cython.declare(cython.int, 0x40)

for _byte in bytearray(b"\r\x10\x20\x820123456789:;<=DEGHOPRS"):
    OPENERS[_byte] = 1


@cython.cfunc
@cython.exceptval(check=False)
def _digest(excerpt: cython.pointer[Excerpt], start: cython.int, stop: cython.int, seed: uint64_t) -> uint64_t:
    at: cython.int
    for at in range(start, min(stop, excerpt.size), 8):
        word: uint64_t = 0
        memcpy(cython.address(word), excerpt.text + at, 8)
        seed = mixed(seed, word << 8 * max(at + 8 - stop, 0))
    return mixed(seed, 1)


@cython.cfunc
@cython.exceptval(check=False)
def _which(words: cython.p_char, text: cython.p_void, anywhere: cython.bint) -> cython.int:
    """The place, from 1, of the first of the words that the text begins with or holds. 0 if there is none."""
    word = cython.declare(cython.char[32])
    place: cython.int = 1
    while words[0]:
        size: cython.Py_ssize_t = strchr(words, BAR) - words
        if anywhere:
            memcpy(word, words, size)
            word[size] = 0
            if strstr(cython.cast(cython.p_char, text), word):
                return place
        elif words[0] == cython.cast(cython.p_char, text)[0] and not memcmp(words, text, size):
            return place
        words += size + 1
        place += 1
    return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_version(text: cython.pointer[uint8_t]) -> cython.bint:
    return not memcmp(text, b"HTTP/1.", 7) or not memcmp(text, b"RTSP/1.", 7)


def read_tcp(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    text: cython.pointer[uint8_t] = excerpt.text
    if MODBUS_PORT in (packet.src_port, packet.dst_port):
        _read_modbus(packet, excerpt)
    elif packet.src_port == 23 or (packet.src_port == 2323 and packet.dst_port >= 1024):  # a client may use 2323
        _read_telnet(packet, excerpt)
    elif text[0] in (0x10, 0x20, 0x82) or (text[0] >> 4 == 3 and not (text[2] and text[3] and text[4])):
        _read_mqtt(packet, excerpt)
    elif not memcmp(text, b"SSH-", 4):
        packet.message = BANNER
    elif _is_version(text):
        if text[9] == ord("2") or not memcmp(text + 9, b"304", 3):
            packet.message = SUCCESS
        elif not memcmp(text + 9, b"401", 3):
            packet.message = CHALLENGE
        elif not memcmp(text + 9, b"404", 3):
            packet.message = NO_SUCH_PAGE
    elif not memcmp(text, b"PASS ", 5):
        packet.message, packet.gist = TRY, _digest(excerpt, 0, EXCERPT_BYTES, 0)
    elif _which(LOGGED_IN, text, False):
        packet.message = GRANT
    elif _which(TURNED_DOWN, text, False):
        packet.message = DENIAL
    else:
        greeting: cython.int = _which(GREETINGS, text, False)
        if greeting:
            packet.message, packet.gist = PROBE, FIRST_GREETING << greeting - 1
        elif _which(METHODS, text, False):
            _read_request(packet, excerpt)


@cython.cfunc
@cython.exceptval(check=False)
def _read_request(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    target = cython.declare(Target)
    stop: cython.int = _unescape(excerpt, target)
    packet.message, packet.gist = REQUEST, _digest(excerpt, 0, stop, 0)
    if (strpbrk(target, b" '<;`$") or strstr(target, b"../") or strstr(target, b"/etc/")) and (
        _which(EXPLOITS, target, True) or _breaks_a_quote(target)
    ):
        packet.message = INJECTION
        return
    field: cython.p_char = strstr(target, b"password=") or strstr(target, b"passwd=")
    field = field or strstr(target, b"&pass=") or strstr(target, b"&pwd=")
    if field:
        packet.message, packet.gist = FORM, 0
        at: cython.size_t
        for at in range(1 + strcspn(field + 1, b"&")):  # the rest may change with every honest call
            packet.gist = mixed(packet.gist, field[at])
    elif excerpt.text[1] == ord("O") and _which(LOGIN_PAGES, target, True):
        packet.message, packet.gist = FORM, mixed(packet.payload, 1)


@cython.cfunc
@cython.exceptval(check=False)
def _unescape(excerpt: cython.pointer[Excerpt], target: cython.p_char) -> cython.int:
    """Copies what follows the method, up to the version. Returns where that ends."""
    text: cython.pointer[uint8_t] = excerpt.text
    at: cython.int = strchr(cython.cast(cython.p_char, text), ord(" ")) - cython.cast(cython.p_char, text) + 1
    while at < excerpt.size and text[at] >= ord(" ") and not (text[at] == ord(" ") and _is_version(text + at + 1)):
        byte: cython.int = ord(" ") if text[at] == ord("+") else text[at]
        if byte == ord("%") and _hex(text[at + 1]) >= 0 and _hex(text[at + 2]) >= 0:
            byte = _hex(text[at + 1]) << 4 | _hex(text[at + 2])
            at += 2
        target[0] = byte | 0x20 if ord("A") <= byte <= ord("Z") or not byte else byte
        target += 1
        at += 1
    target[0] = 0
    return at


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _hex(digit: cython.int) -> cython.int:
    """-1 if it is no digit."""
    if ord("0") <= digit <= ord("9"):
        return digit - ord("0")
    return (digit & 7) + 9 if ord("a") <= digit | 0x20 <= ord("f") else -1


@cython.cfunc
@cython.exceptval(check=False)
def _breaks_a_quote(target: cython.p_char) -> cython.bint:
    """As in id=1' and id=' or."""
    value: cython.p_char = strchr(target, ord("="))
    while value:
        quote: cython.p_char = value + 1 + strspn(value + 1, b"-0123456789")
        if quote[0] == ord("'") and (_which(b" or | and |--|#|", quote + 1, False) or quote > value + 1):
            return bool(not strchr(value + 1, ord("=")) or strlen(quote) < 3 or strchr(b" &-#)", quote[1]))
        value = strchr(value + 1, ord("="))
    return False


@cython.cfunc
@cython.exceptval(check=False)
def _read_telnet(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    """From the server. The client's side is keystrokes."""
    text: cython.pointer[uint8_t] = excerpt.text
    at: cython.int
    for at in range(excerpt.size):
        text[at] = text[at] or ord(" ")
    if _which(TELNET_REFUSALS, text, True):
        packet.message = DENIAL
    elif strstr(cython.cast(cython.p_char, text), b"assword:"):
        packet.message = PROMPT
    elif excerpt.whole and excerpt.size >= 2 and _which(b"# |$ |> |", text + excerpt.size - 2, False):
        packet.message = GRANT


@cython.cfunc
@cython.exceptval(check=False)
def _read_mqtt(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    text: cython.pointer[uint8_t] = excerpt.text
    body: cython.int = 2  # after the type, and a length of seven bits a byte
    length: cython.int = text[1] & 0x7F
    while body < 5 and text[body - 1] & 0x80:
        length |= (text[body] & 0x7F) << 7 * (body - 1)
        body += 1
    stop: cython.int = body + length
    if text[0] == 0x20:
        if excerpt.whole and 4 <= stop == excerpt.size and text[2] < 2:  # CONNACK, of version 3 or 5
            packet.message = DENIAL if text[3] in (4, 5, 0x86, 0x87) else 0 if text[3] else GRANT
    elif text[0] == 0x10:
        flags: cython.int = body + 3 + (text[body + 1] & 6)  # after "MQTT" or "MQIsdp", and the version
        if _which(b"MQTT|MQIsdp|", text + body + 2, False) and text[flags] & MQTT_PASSWORD_FLAG:
            client: cython.int = flags + 3 + (text[flags - 1] == 5) * (1 + text[flags + 3])
            rest: cython.int = client + 2 + text[client + 1] if client < excerpt.size else 0  # its ID may be random
            packet.message = TRY if excerpt.whole else HIDDEN_TRY
            packet.gist = _digest(excerpt, rest, EXCERPT_BYTES * (packet.message == TRY), packet.payload - rest)
    elif text[0] == 0x82:  # SUBSCRIBE, which only a client that was let in sends; a WebSocket frame begins alike
        if _is_topic(excerpt, body + 2, stop - 1) or (not text[body + 2] and _is_topic(excerpt, body + 3, stop - 1)):
            packet.message = PUBLICATION
    elif _is_topic(excerpt, body, stop):
        packet.message, packet.gist = PUBLICATION, max(packet.payload // stop, 1)


@cython.cfunc
@cython.exceptval(check=False)
def _is_topic(excerpt: cython.pointer[Excerpt], at: cython.int, stop: cython.int) -> cython.bint:
    """A length under 256, then text that ends by `stop`. Its first bytes tell it from ciphertext."""
    text: cython.pointer[uint8_t] = excerpt.text
    end: cython.int = at + 2 + text[at + 1]
    if text[at] or not at + 2 < min(end, excerpt.size) or end > stop:
        return False
    letter: cython.int
    for letter in range(at + 2, min(end, excerpt.size, at + 2 + TOPIC_BYTES)):
        if not ord(" ") <= text[letter] <= ord("~"):
            return False
    return True


@cython.cfunc
@cython.exceptval(check=False)
def _read_modbus(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    """Transaction, protocol 0, length, unit, function, then an address or an exception's code."""
    text: cython.pointer[uint8_t] = excerpt.text
    if excerpt.size < 8 or text[2] or text[3]:
        return
    if packet.dst_port == MODBUS_PORT:
        packet.message, packet.gist = POLL, _digest(excerpt, 6, 10, 0)
    elif text[7] & 0x80 and text[8] in (1, 2, 3, 10, 11):  # no such function, address, value, path or unit
        packet.message = NO_SUCH_REGISTER


def read_dns(packet: cython.pointer[Packet], excerpt: cython.pointer[Excerpt]) -> cython.void:
    """ID, flags, four counts, then the name that is asked for."""
    text: cython.pointer[uint8_t] = excerpt.text
    if excerpt.size < 13 or text[2] & 0x78 or text[4] or text[5] != 1:  # not a plain lookup of one name
        return
    stop: cython.int = 12
    while stop < excerpt.size and text[stop]:
        text[stop] |= 0x20
        stop += 1
    digest: uint64_t
    if not text[2] & 0x80:
        packet.message, digest = QUERY, _digest(excerpt, 12, min(stop, NAME_END), 0)
    elif text[7] and stop + 21 <= excerpt.size:  # the first record's data, past its name, type, lifetime and length
        packet.message, digest = ANSWER, _digest(excerpt, stop + 17, stop + 21, 0)
    else:
        packet.message, digest = ANSWER, _digest(excerpt, 3, 8, packet.payload * (text[7] != 0))
    packet.gist = digest << 16 | text[0] << 8 | text[1]
