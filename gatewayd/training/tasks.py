"""The default detectors' tasks, and the examples that a scene gives each.

A detector tells one family from everything else in one kind of window. It sees only the features that bear on that
family, which leaves it little by which to recognise a network. Its boosted trees may only rise with the evidence (+)
and fall with signs of ordinary use (-), so they hold beyond the rates that they were shown.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.network.baseline import MEASURES
from features.schema import Column, Schema
from gatewayd.tables.dataset import UNLABELLED, pasts
from gatewayd.training.labelling import SceneRows, involved
from runtime.cascade import entities

ROWS_PER_SCENE = 120  # of each class, so that a long scene does not outweigh a short one
ATTACK_ROWS = {"ip": 30, "can": ROWS_PER_SCENE}
FIRST_ROWS = 4
RECORDED_WEIGHT = 10  # a recorded scene gives this many times more benign rows
SAMPLED_AGES = (0, 2, 5, 8, 12, 16, 20, 30, 50, 80, 200, 600)  # in steps
LENGTH = 4  # of the network's sequences


@dataclass(frozen=True)
class Task:
    kind: str
    family: str
    features: str  # names, each used at every scale, or of single columns
    floor: tuple[str, float]  # a window with less than this in the column is no example, and is never flagged
    unsure: frozenset[str] = field(default_factory=frozenset)  # families whose windows are no counter-example
    kin: frozenset[str] = field(default_factory=frozenset)  # families that it finds too; families.py tells them apart
    telling: tuple[tuple[str, float], ...] = ()  # an attack's window with none of these is taught as benign
    clears: float = 0.9  # its screen clears a window that scores less
    lasting: bool = False  # it judges an oddity again at every step, of which only a few are examples

    @property
    def signs(self) -> dict[str, int]:
        return {word.lstrip("+-"): {"+": 1, "-": -1}.get(word[0], 0) for word in self.features.split()}

    def columns(self, schema: Schema) -> list[int]:
        return [place for place, column in enumerate(schema.columns) if self.sign_of(column) is not None]

    def sign_of(self, column: Column) -> int | None:
        return self.signs.get(column.name, self.signs.get(column.feature.name))


FLOODS = frozenset({"DoS", "DDoS"})
CONTEXT = "-stir -sudden_stir -stir_share -frozen_share -silent_share"
SHAPE = "packet_size syn_share tcp_share udp_share"
TASKS = {
    "ip": (
        Task(
            "flow",
            "DoS",
            "+packets_1s +syn_share_1s +rote_share_1s +v2x +refused_share_300s fragment_share_1s packet_size_1s "
            "tcp_share_1s udp_share_1s replies_per_packet_1s",
            ("packets_1s", 100),
            FLOODS,
        ),
        Task(
            "pair",
            "DoS",
            f"+flows +syns ports_per_flow packets_per_flow -exchange_share -ended_share stray_share echo_share "
            f"-reply_bytes_per_flow answered_share replies_per_packet +web_requests {SHAPE}",
            ("flows_300s", 100),
            FLOODS,
        ),
        Task(
            "pair",
            "Recon",
            "+ports ports_per_flow -answered_share +refused_share -exchange_share -echo_share -bytes_per_flow "
            "-packets_per_flow -group_share",
            ("ports_300s", 15),
        ),
        Task(
            "pair",
            "BruteForce",
            "+logins -bytes_per_flow -reply_bytes_per_flow -ports_per_flow packets_per_flow",
            ("logins_300s", 9),
        ),
        Task(
            "source",
            "Recon",
            "+peers peers_per_flow +nearness +port_focus -answered_share -exchange_share -echo_share "
            "-bytes_per_flow -packets_per_flow stray_share arp_share syn_share",
            ("peers_300s", 20),
            kin=frozenset({"Mirai"}),
        ),
        Task(
            "destination",
            "DDoS",
            f"+peers +flows +syns -exchange_share packets_per_flow -reply_bytes_per_flow stray_share echo_share "
            f"fragment_share -group_share v2x -nearness peers_per_flow {SHAPE}",
            ("flows_1s", 20),
        ),
    ),
    "can": (
        Task(
            "id",
            "DoS",
            "+frames +surplus unknown_share +outranking_share flip_share",
            ("frames_100ms", 40),
            clears=0.8,
        ),
        Task(
            "id",
            "Injection",
            "+surplus +conflicts +miscounts +bad_checksums +odd_lengths +noisy +idle +conflict_share surplus_share "
            "+leaps +odd_bits +record +proof +strictness +company +drift +rarity -stir_share",
            ("surplus_1s", 1),
            frozenset({"DoS", "Masquerade"}),
            frozenset({"Replay", "Fuzzing"}),
            telling=(
                *((f"{name}_1s", 1) for name in ("conflicts", "miscounts", "bad_checksums", "odd_lengths", "noisy")),
                ("surplus_30s", 10),
            ),
            clears=0.95,
        ),
        Task(
            "id",
            "Masquerade",
            "+fresh_suspect_bits +miscounts +bad_checksums +leaps +odd_bits +new_bits +rarity +leap +record +proof "
            f"-at_rail -from_rest +disorder +frozen -rests +drift +joint_drift +age +learned {CONTEXT}",
            ("fresh_suspect_bits", 1),
            clears=0.99,
            lasting=True,
        ),
        Task(
            "id",
            "Masquerade",
            f"+jitter +frozen +stillness -rests +witness_changes {CONTEXT}",
            ("witness_changes", 5),
            clears=0.9,
            lasting=True,
        ),
        Task(
            "id",
            "Suspension",
            "+silence +overdue +tenure -dropouts -stir_share -sudden_stir -silent_share -crowding",
            ("silence", 0.5),
            clears=0.9,
            lasting=True,
        ),
        Task(
            "id",
            "Fuzzing",
            "+noisy +noisy_share +unknown_share -stir -bus_newcomers",
            ("noisy_30s", 3),
            frozenset({"DoS", "Injection", "Replay", "Masquerade", "Fuzzing"}),
            clears=0.8,
        ),
        Task(
            "bus",
            "Fuzzing",
            "+newcomers +unknown_ids newcomer_share unknown_share -frames_per_unknown_id ids",
            ("newcomers_1s", 15),
            clears=0.8,
        ),
    ),
}


class Rule(NamedTuple):
    """Where the evidence is one count, there is nothing to learn: this much in any of these is an attack."""

    kind: str
    family: str
    least: dict[str, int]
    given: tuple[str, int] | None = None  # a column that must have this much as well


RULES = {
    "ip": (
        Rule("pair", "Recon", {"closed_ports": 16}),
        Rule("source", "Mirai", {"worms": 8}),
        Rule("destination", "DDoS", {"reflections_1s": 40}),
        Rule("pair", "DoS", {"web_requests_10s": 280}, given=("web_requests_1s", 150)),  # more than one web page
        Rule("pair", "DoS", {"publications_1s": 800}),
        Rule("pair", "DoS", {"publications_1s": 220}, given=("flows_300s", 12)),
        Rule("destination", "DDoS", {"web_requests_1s": 400}, given=("peers_300s", 10)),
        Rule("dialogue", "BruteForce", {"guesses": 9}),
        Rule("dialogue", "Recon", {"probe_sorts": 3, "missing_registers": 30}),
        Rule("dialogue", "Web", {"exploits": 1, "missing_pages": 40}),
        Rule("station", "Spoofing", {"forged_claims": 1, "rival_answers": 1, "unasked_answers": 1}),
        Rule("device", "Anomaly", dict.fromkeys(MEASURES, 1)),
    ),
    "can": (
        Rule(
            "id",
            "Protocol",
            dict.fromkeys(("false_claims", "requests", "transport_faults", "probes", "key_guesses"), 1),
        ),
        Rule("id", "Injection", {"commands": 1}),
        Rule("id", "Masquerade", {"takeover": 1}),
    ),
}


class Windows(NamedTuple):
    """Examples, and the unlabelled windows that came before them."""

    values: NDArray[np.float32]  # the task's own features
    labels: NDArray[np.intp]
    entities: NDArray[np.intp]  # numbered within the scene
    times_s: NDArray[np.float64]


def windows(task: Task, schema: Schema, scene: SceneRows, rng: np.random.Generator) -> Windows:
    subjects, evidence = scene.subjects, scene.rows[:, schema.index[task.floor[0]]]
    ours = subjects["kind"] == schema.kinds.index(task.kind)
    attack, unsure = np.zeros((2, len(ours)), np.bool_)
    for episode in scene.episodes:
        lately = involved(subjects, episode, after_ns=2 * schema.step_ns)  # until the short window has emptied
        if task.lasting:  # what an attack leaves behind, such as the leap back, is no ordinary life
            unsure |= involved(subjects, episode, after_ns=60 * 10**9)
        same_family = episode.family in (task.family, *task.kin)
        if same_family and episode.kind == task.kind:
            evident = (evidence >= task.floor[1]) & (subjects["last_ns"] >= episode.evident_s * 1e9)
            attack |= involved(subjects, episode) & evident
            unsure |= lately
        elif episode.family in task.unsure | task.kin and not (same_family and episode.kind == "destination"):
            unsure |= lately
    if task.telling:
        told = np.any([scene.rows[:, schema.index[name]] >= least for name, least in task.telling], axis=0)
        attack, unsure = attack & told, unsure & told
    candidates = ours
    if task.lasting:
        steps = np.round(scene.rows[:, schema.index["age"]] * 1e9 / schema.step_ns)
        candidates = ours & (evidence >= task.floor[1]) & np.isin(steps, SAMPLED_AGES)
    labels = np.full(len(ours), UNLABELLED)
    benign_rows = ROWS_PER_SCENE * (RECORDED_WEIGHT if scene.recorded else 1)
    labels[_busiest_and_some(np.flatnonzero(candidates & ~unsure), evidence, benign_rows, rng)] = 0
    labels[rng.permutation(np.flatnonzero(candidates & attack))[: ATTACK_ROWS[schema.domain]]] = 1
    if schema.domain == "ip":  # an attack has to be told from its first rows
        labels[np.flatnonzero(candidates & attack)[:FIRST_ROWS]] = 1

    kept, gated = labels != UNLABELLED, np.flatnonzero(ours & (evidence >= task.floor[1]))
    whose, times_s = np.zeros(len(ours), np.intp), subjects["time_ns"] / 1e9
    whose[gated] = np.unique(np.array(entities(subjects[gated]), object), return_inverse=True)[1]
    past = gated[pasts({"entity": whose[gated], "time": times_s[gated]}, len(gated), LENGTH)]
    kept[past[kept[gated]]] = True
    return Windows(scene.rows[kept][:, task.columns(schema)], labels[kept], whose[kept], times_s[kept])


def _busiest_and_some(
    places: NDArray[np.intp], evidence: NDArray[np.float32], count: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Half are those that look most like the attack, which a random sample would miss."""
    places = places[np.argsort(-evidence[places], kind="stable")]
    return np.concatenate([places[: count // 2], rng.permutation(places[count // 2 :])[: count // 2]])
