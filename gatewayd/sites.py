"""Looks after an IP source's baseline: learns it, and keeps quiet about the site's habits.

What is flagged while learning stays out of the baseline, unless it lasts, or keeps recurring, for half of the time.
Then it is a habit, such as an hourly inventory scan, and is not reported while it stays within twice its learned size.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from capture.batch import Records
from features import counters
from features.baseline import Baseline
from features.network.baseline import MAX_HABITS, Habit, NetworkBaseline
from features.network.extractor import IpExtractor
from features.network.learner import STEP_S, harvest, introduce, merged
from features.schema import IP
from features.subjects import Parties, address_words
from gatewayd.buses import Notice
from gatewayd.families import Family
from runtime.cascade import Verdict

LIVE_GOAL_S = 86_400.0
STOCKTAKING_S = 600.0
PROGRESS_REPORT_S = 3600.0
HABIT_FACTOR = 2
HABIT_BOUTS = 3
BOUT_PAUSE_STEPS = 120

Window = tuple[str, str, str, str]  # a Habit's family, kind, src and dst


class Lesson(NamedTuple):
    """What to learn. By default that is as fits live traffic, which nobody has vouched for."""

    known: NetworkBaseline = NetworkBaseline()
    goal_s: float = LIVE_GOAL_S
    habitual: tuple[str, ...] = ("Recon", "DoS", "DDoS")  # the families that can be habits
    habit_s: float = 3 * 3600.0  # the least time that one must have gone on for
    habit_share: float = 0.5  # and the least share of the time


FROM_FILES = Lesson(goal_s=math.inf, habitual=("Recon", "DoS", "DDoS", "BruteForce", "Spoofing", "Web"), habit_s=60)


@dataclass
class _Episode:
    """All that one party was flagged for in one family, while learning."""

    first_step: int
    last_step: int = 0
    bouts: int = 0
    active_steps: int = 0
    peaks: dict[Window, float] = field(default_factory=dict)
    spoiled: set[tuple[int, int]] = field(default_factory=set)  # devices, each with a half period


class Site:
    def __init__(self, extractor: IpExtractor, baseline: Baseline | None, lesson: Lesson | None) -> None:
        self.lesson = lesson
        self.learned: NetworkBaseline | None = None  # as of the last stocktaking
        self._extractor = extractor
        self._habits: dict[Window, float] = {}
        self._episodes: dict[tuple[str, ...], _Episode] = {}
        self._notices: list[Notice] = []
        self._first_step = self._last_step = 0
        self._stock_s = 0.0
        if lesson and lesson.known.seconds < lesson.goal_s:
            extractor.devices.reset(learning=True)
            summary = (
                f"has no baseline, and is learning one from {lesson.goal_s / 3600:.0f} h of traffic; until then "
                "anomalies are not reported. `gatewayd learn` makes one from a recording"
            )
            self._say("no_baseline", summary, lesson.known, lesson)
        elif lesson:
            self._adopt(lesson.known)
        elif baseline and baseline.network:  # the extractor has its devices already
            self._habits = _by_window(baseline.network)
        if baseline and not baseline.network:
            self._notices.append(Notice("foreign_baseline", "the baseline knows no network, and is not used", {}))

    def is_usual(self, family: Family, who: Parties, verdict: Verdict) -> bool:
        """While learning nothing is, and the verdict is noted."""
        if not (self.lesson or self._habits):
            return False
        kind = int(verdict.subject["kind"])
        src = "" if kind == counters.DESTINATION else who.src[-1] if who.src else ""
        dst = who.dst[0] if kind in (counters.FLOW, counters.PAIR, counters.DESTINATION, counters.DIALOGUE) else ""
        window, evidence = (family.name, IP.kinds[kind], src, dst), _evidence(verdict)
        if self.lesson:
            self._note(window, evidence, who, verdict)
        return evidence <= HABIT_FACTOR * self._habits.get(window, -1)

    def _note(self, window: Window, evidence: float, who: Parties, verdict: Verdict) -> None:
        subject, devices = verdict.subject, self._extractor.devices
        began = int(subject["step"] - (subject["time_ns"] - subject["run"]["first_ns"]) // IP.step_ns)
        crowded = len(self._episodes) >= MAX_HABITS
        key = ("",) if crowded else (window[0], window[2] or window[3])
        episode = self._episodes.setdefault(key, _Episode(began))
        pause = int(subject["step"]) - episode.last_step
        episode.bouts += pause > BOUT_PAUSE_STEPS
        episode.active_steps += pause * (pause <= BOUT_PAUSE_STEPS)
        episode.last_step += pause
        if not crowded and (window in episode.peaks or len(episode.peaks) < MAX_HABITS):
            episode.peaks[window] = max(episode.peaks.get(window, 0), evidence)
        places = (devices.spoil(address_words(address)) for address in who.src + who.dst)
        episode.spoiled |= {(place, devices.watched_steps // counters.HALF_STEPS) for place in places if place >= 0}

    def feed(self, packets: Records) -> None:
        if not self._first_step:
            self._extractor.feed(packets[:1])
            self._first_step, packets = self._extractor.step, packets[1:]
        self._extractor.feed(packets)
        self._last_step = self._extractor.step
        watched_s = self._extractor.devices.watched_steps * STEP_S
        if not self.lesson or self.lesson.goal_s == math.inf:
            return
        done = self.lesson.known.seconds + watched_s >= self.lesson.goal_s
        if done or watched_s >= self._stock_s + STOCKTAKING_S:
            known = self.take_stock(self.lesson)
            if done:
                usual = ", ".join(dict.fromkeys(map(habit_words, known.habits)))[:1000]
                summary = f"has a baseline of {len(known.devices):,} devices, and every detection is on"
                self._say("learned", summary + f". No longer reported: {usual}" * bool(usual), known, self.lesson)
                self._adopt(known)
            elif watched_s // PROGRESS_REPORT_S > self._stock_s // PROGRESS_REPORT_S:
                summary = f"has learned from {known.seconds / 3600:.0f} of {self.lesson.goal_s / 3600:.0f} h"
                self._say("learning", summary, known, self.lesson)
            self._stock_s = watched_s

    def take_stock(self, lesson: Lesson) -> NetworkBaseline:
        """What was known before, with all that has been learned since."""
        least_steps = max(lesson.habit_share * (self._last_step - self._first_step), lesson.habit_s / STEP_S)
        habits, spoiled = [], defaultdict(list)
        for (family, *_), episode in self._episodes.items():
            recurs = episode.bouts >= HABIT_BOUTS and episode.last_step - episode.first_step >= least_steps
            if family in lesson.habitual and (recurs or episode.active_steps >= least_steps):
                habits += [Habit(*window, peak) for window, peak in episode.peaks.items()]
            else:
                for place, half in episode.spoiled:
                    spoiled[place].append(half)
        news = replace(harvest(self._extractor.devices, spoiled), habits=tuple(habits[:MAX_HABITS]))
        self.learned = merged(lesson.known, news)
        return self.learned

    def _adopt(self, known: NetworkBaseline) -> None:
        introduce(self._extractor.devices, known)
        self._habits = _by_window(known)
        self.lesson = None
        self._episodes.clear()

    def _say(self, kind: str, summary: str, known: NetworkBaseline, lesson: Lesson) -> None:
        if lesson.goal_s < math.inf:
            progress = {"learned_s": round(known.seconds), "goal_s": round(lesson.goal_s)}
            self._notices.append(Notice(kind, f"the network {summary}", progress))

    def notices(self) -> list[Notice]:
        """Those since the last call."""
        notices, self._notices = self._notices, []
        return notices


def habit_words(habit: Habit) -> str:
    return f"{habit.family} from {habit.src}" if habit.src else f"{habit.family} on {habit.dst}"


def _by_window(known: NetworkBaseline) -> dict[Window, float]:
    return {one.window: one.peak for one in known.habits}


def _evidence(verdict: Verdict) -> float:
    """What a trained detector's gate reads, or the most of a fixed tree's features."""
    values, gate = verdict.sequence[-1], verdict.detector.gate
    return float(values[gate.feature] if gate and verdict.detector.screen else max(0.0, *values))
