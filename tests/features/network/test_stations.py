"""ARP, NDP and DNS spoofing, and the honest ways in which an address moves."""

import pytest
from scapy.layers import inet6
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import UDP
from scapy.layers.l2 import ARP, Dot1Q, Ether

from tests.networks import found_in, ip, mac

ROUTER, HOST, ROGUE = 1, 20, 66
EVERYONE = "ff:ff:ff:ff:ff:ff"


def address(number):
    return f"192.168.7.{number}"


def asks(time, station, target, own=None):
    request = ARP(op=1, hwsrc=mac(station), psrc=address(own or station), pdst=address(target))
    return time, Ether(src=mac(station), dst=EVERYONE) / request


def tells(time, station, claimed, told):
    reply = ARP(op=2, hwsrc=mac(station), psrc=address(claimed), pdst=address(told) if told else "0.0.0.0")
    return time, Ether(src=mac(station), dst=mac(told) if told else EVERYONE) / reply


def resolves(time, asker, target, station=None):
    return [asks(time, asker, target), tells(time + 0.001, station or target, target, asker)]


KNOWN = resolves(0, HOST, ROUTER) + resolves(20, ROGUE, HOST)
POISONINGS = {
    "one side": [tells(30 + 2 * n, ROGUE, ROUTER, HOST) for n in range(10)],
    "both sides, slowly": [
        tells(30 + 30 * n, ROGUE, *ends) for n in range(4) for ends in ((ROUTER, HOST), (HOST, ROUTER))
    ],
    "once, and then it asks for the router": [tells(30, ROGUE, ROUTER, HOST), asks(35, ROGUE, ROUTER)],
    "by requests": [
        (time, Ether(src=mac(ROGUE), dst=mac(HOST)) / one[ARP])
        for time, one in (asks(30 + 2 * n, ROGUE, HOST, ROUTER) for n in range(12))
    ],
    "to all": [tells(30 + 2 * n, ROGUE, ROUTER, 0) for n in range(20)] + resolves(33.5, HOST, ROUTER),
}


@pytest.mark.parametrize("style", POISONINGS)
def test_arp_poisoning_is_one_incident_with_the_forgers_two_addresses(style):
    ((family, src, dst),) = found_in(KNOWN + POISONINGS[style])
    assert (family, src) == ("Spoofing", [address(ROGUE), mac(ROGUE)])
    assert address(ROUTER) in dst


def test_the_true_holder_is_not_blamed_when_the_capture_begins_during_the_attack_or_the_forger_tidies_up():
    attack = [tells(2 * n, ROGUE, ROUTER, HOST) for n in range(20)] + resolves(9, HOST, ROUTER)
    tidying = [tells(41 + n, ROUTER, ROUTER, HOST) for n in range(5)]
    assert [src[-1] for _, src, _ in found_in(attack + tidying)] == [mac(ROGUE)]


HONEST = {
    "a new lease": [
        asks(30, ROGUE, HOST, own=HOST),
        asks(32, ROGUE, HOST, own=HOST),
        *resolves(40, ROUTER, HOST, ROGUE),
    ],
    "a failover": [asks(30 + delay, ROGUE, ROUTER, own=ROUTER) for delay in (0, 0.1, 0.2, 0.3, 5, 5.1, 5.2, 5.3)]
    + resolves(33, HOST, ROGUE),
    "a duplicate address": [
        one for n in range(9) for one in (*resolves(30 + 9 * n, HOST, ROUTER), tells(30.01 + 9 * n, 9, ROUTER, HOST))
    ],
    "proxy ARP": [one for n in range(9) for one in resolves(30 + n, HOST, 100 + n, ROUTER)],
    "keep-alives": [tells(30 + 30 * n, HOST, HOST, ROUTER) for n in range(9)],
}


@pytest.mark.parametrize("case", HONEST)
def test_an_address_that_moves_honestly_is_no_incident(case):
    assert not found_in(KNOWN + HONEST[case])


def test_two_vlans_may_use_the_same_addresses():
    def tagged(vlan, timed):
        return [(time, Ether(src=one.src, dst=one.dst) / Dot1Q(vlan=vlan) / one[ARP]) for time, one in timed]

    replies = [tells(30 + 2 * n, ROGUE, ROUTER, HOST) for n in range(10)]
    assert not found_in(tagged(1, KNOWN) + tagged(2, replies))
    assert found_in(tagged(1, KNOWN) + tagged(1, replies))


def test_ndp_poisoning_is_found_as_arp_poisoning_is():
    def advertises(time, station):
        message = inet6.ICMPv6ND_NA(tgt="fe80::1", O=1) / inet6.ICMPv6NDOptDstLLAddr(lladdr=mac(station))
        return time, Ether(src=mac(station), dst=mac(HOST)) / ip("fe80::1", "fe80::20") / message

    question = ip("fe80::20", "ff02::1:ff00:1") / inet6.ICMPv6ND_NS(tgt="fe80::1")
    honest = [(0, Ether(src=mac(HOST), dst="33:33:ff:00:00:01") / question), advertises(0.001, ROUTER)]
    assert not found_in(honest)
    forged = [advertises(30 + 2 * n, ROGUE) for n in range(6)]
    assert found_in(honest + forged) == [("Spoofing", [mac(ROGUE)], ["fe80::20", "fe80::1"])]


def query(time, number):
    message = DNS(id=number, qd=DNSQR(qname="box.example"))
    return time, Ether(src=mac(HOST), dst=mac(ROUTER)) / ip(address(HOST), "192.0.2.53") / UDP(sport=5300) / message


def answer(time, number, station=ROUTER, host="192.0.2.1"):
    message = DNS(id=number, qr=1, qd=DNSQR(qname="box.example"), an=DNSRR(rrname="box.example", rdata=host)).compress()
    return time, Ether(src=mac(station), dst=mac(HOST)) / ip("192.0.2.53", address(HOST)) / UDP(dport=5300) / message


@pytest.mark.parametrize("forged_s", [0.01, 0.09])
def test_a_raced_answer_blames_the_station_that_was_not_asked_whoever_wins(forged_s):
    race = [query(0, 7), answer(0.05, 7), answer(forged_s, 7, ROGUE, "192.0.2.66")]
    assert found_in(race) == [("Spoofing", [mac(ROGUE)], [address(HOST)])]


def test_guesses_at_a_querys_id_are_spoofing():
    spray = [query(0, 7), *(answer(0.001 * n, 100 + n, ROGUE) for n in range(1, 40))]
    assert found_in(spray) == [("Spoofing", [mac(ROGUE)], [address(HOST)])]


@pytest.mark.parametrize(
    "lookups",
    [
        [
            one
            for n in range(9)
            for one in (query(n, n), query(n + 0.2, n), answer(n + 0.3, n), answer(n + 0.4, n, host="192.0.2.2"))
        ],
        [one for n in range(40) for one in (query(5 * n, n), answer(300 + n / 1000, n))],
        [answer(n / 10, n) for n in range(40)],
    ],
    ids=["repeated queries", "a backlog after an outage", "a tap that sees no queries"],
)
def test_honest_odd_answers_are_no_spoofing(lookups):
    assert not found_in(lookups)
