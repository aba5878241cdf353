"""The public data sets' layouts: how to tell each, which columns are labels, and which give the label away.

Columns and labels go by their keys (cells.key), and patterns match a whole key.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from features.schema import CAN, IP

BENIGN_LABELS = r"benign(traffic|final)?|normal|ordinary|clean|legitimate|(no|non|not)attack|false|no|0+"

# In any table, these say who, when or which row. A model would learn the test bed from them, and not the attack.
IDENTITIES = (
    r"id|uid|no|index|rowid|flowid|pkseqid|framenumber|unnamed\d*|indexlevel\d+|dataset"
    r"|ts|date|datetime|(start|end|last|[sl])?time(stamp)?|frametime(epoch|relative)?"
    r"|(ipv[46]|l4|tcp|udp)?(src|dst|source|destination|dest)(ip|mac|port|addr|address|ipaddress|host)"
    r"|(ip|ipv6|eth)(src|dst)(host)?|id(orig|resp)[hp]|[sd](addr|mac)|sport|ds?port|source|destination|host|ip|port"
)
LABELS = (
    r"label|labelb|labels|class|category|subcategory|family|target|y|detailedlabel"
    r"|(is)?(attack|malicious|anomaly)|attack(cat|category|type|label|name)"
)
TIMES = ("timestamp", "ts", "stime", "starttime", "datetime", "frametimeepoch", "flowstartmilliseconds")
ENTITIES = ("srcip", "sourceip", "ipv4srcaddr", "srcaddr", "saddr", "idorigh", "ipsrc", "entity")

CIC_FAMILIES = {
    "Web": r"webattack.*|bruteforce(web|xss)|sqlinjection",
    "DDoS": r"ddos.*",
    "DoS": r"dos.*",
    "BruteForce": r"(ftp|ssh)(patator|bruteforce).*",
    "Recon": r".*portscan",
    "Botnet": r"bot.*",
    "Infiltration": r"infilt.*",
    "Heartbleed": r"heartbleed",
}
CICIOT_FAMILIES = {
    "DDoS": r"ddos.*",
    "DoS": r"dos.*",
    "Mirai": r"mirai.*",
    "Recon": r"recon.*|vulnerabilityscan",
    "Spoofing": r"(dns|mitmarp)?spoofing",
    "BruteForce": r"(dictionary)?bruteforce",
    "Web": r"web|browserhijacking|backdoormalware|xss|uploadingattack|sqlinjection|commandinjection",
}


@dataclass(frozen=True)
class Layout:
    """Two tables' features mean the same only if their layouts have the same name."""

    name: str
    signature: tuple[str, ...]  # columns that no other layout has
    labels: tuple[str, ...] = ()  # the finest first
    leaks: str = ""
    families: dict[str, str] | None = None  # None where the labels are families already
    cic_clock: bool = False  # days first, and afternoons on a 12-hour clock with no PM
    named_by_file: bool = False  # a file with no label column holds the class that it is named for

    def is_label(self, column: str) -> bool:
        return column in self.labels or bool(re.fullmatch(LABELS, column))

    def is_leak(self, column: str) -> bool:
        return bool(re.fullmatch(f"{IDENTITIES}|{self.leaks}", column))


UNKNOWN = Layout("", ())
DAEMON = {
    schema.domain: Layout(f"gatewayd {schema.domain}", ("kind", signature))
    for schema, signature in ((IP, "portsperflow300s"), (CAN, "surplusshare30s"))
}
LAYOUTS = (
    *DAEMON.values(),
    Layout("CICIoT2023, 46 features", ("totsum", "srate"), ("label",), "iat|number", CICIOT_FAMILIES, False, True),
    Layout("CICIoT2023, 39 features", ("totsum", "totsize"), ("label",), "iat|number", CICIOT_FAMILIES, False, True),
    Layout("CICIDS2017 improved", ("fwdinitwinbytes",), ("label", "attemptedcategory"), "", CIC_FAMILIES, True),
    Layout("CICIDS2017", ("initwinbytesforward",), ("label",), "externalip", CIC_FAMILIES, True),
    Layout("CSE-CIC-IDS2018", ("initfwdwinbyts",), ("label",), "", CIC_FAMILIES, True),
    Layout("UNSW-NB15", ("sbytes", "ctsrvsrc"), ("attackcat", "label"), "sttl|dttl|ctstatettl"),
    Layout("ToN-IoT", ("connstate", "srcipbytes"), ("type", "label")),
    Layout("NF-v2", ("inbytes", "longestflowpkt"), ("attack", "label"), "flow(start|end)milliseconds"),
    *(
        Layout("CICIoV2024", signature, ("specificclass", "category", "label"), r"id\d+|interface", families)
        for families in [{"DoS": "dos", "Spoofing": "spoofing|gas|rpm|speed|steeringwheel"}]
        for signature in (("id", "data0", "data7"), ("id0", "data00"))
    ),
)


def recognise(columns: Collection[str]) -> Layout:
    return next((layout for layout in LAYOUTS if all(name in columns for name in layout.signature)), UNKNOWN)
