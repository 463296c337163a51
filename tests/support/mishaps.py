"""Plays a known load through a seeded mix of mishaps, and compares the stored hours with it."""

import json
import math
import random
from dataclasses import dataclass, field
from itertools import accumulate

from heatcast.core.aggregates import HOUR_S, EnergyHour, Mark
from heatcast.gateway.ingest.pipeline import Pipeline
from heatcast.gateway.store import hours, streams
from heatcast.gateway.store.database import Database
from support import T0
from support.gateway import COUNTER, OUTDOOR, POWER, STAMPED, Gateway

STEP_S = 600  # the load is steady for this long, and each source reports as often
STEPS = 6 * 40
DAY_S = 86400
MAX_KW = 3
EXACT_KWH = 0.01
# Where a glitch is dropped, the rise around it is shared evenly, perhaps between two hours.
BRIDGED_KWH = MAX_KW * STEP_S / HOUR_S
FLAGGED = Mark.SPREAD | Mark.SUSPECT

_UP = {"availability_topic": "up"}
SOURCES = {
    "counter": COUNTER,
    "power": POWER | _UP,
    "power on change": POWER | _UP,
    "stamped power": POWER | STAMPED | _UP,
    "energy": {"signal": "energy", "topic": "e", "unit": "kWh", "interval": "10m"},
}
_ANY = ["clock ahead", "clock behind", "backlog", "offline", "restart"]
_OF_COUNTERS = ["unit", "adds yesterday", "swap", "step back", "reset", "glitch"]


@dataclass
class Outcome:
    mishaps: list[str]
    right_h: float = 0.0
    flagged_h: float = 0.0
    wrong: list[str] = field(default_factory=list)


def configurations(folder):
    """One for each kind of source."""
    return {kind: Gateway(folder, source, OUTDOOR).config for kind, source in SOURCES.items()}


def play(seed, configs):
    rng = random.Random(seed)
    kind = rng.choice([*SOURCES, "counter", "counter"])
    with Database(None) as database:
        house = House(rng, kind, configs[kind], database)
        house.run()
        return house.check()


class House:
    """A pump, its meter, a broker and a gateway. Half are replays, with no monotonic clock."""

    def __init__(self, rng, kind, config, database):
        self.rng, self.kind, self.config, self.database = rng, kind, config, database
        self.pipeline = Pipeline(config, database)
        self.live = rng.random() < 0.5
        self.kw = []
        while len(self.kw) <= STEPS:
            self.kw += [round(rng.uniform(1, MAX_KW), 3) for _ in range(rng.randint(3, 12))]
            self.kw += [0] * rng.randint(2, 18)
        self.used_kwh = [0, *accumulate(kw * STEP_S / HOUR_S for kw in self.kw)]
        self.step = 0
        self.offset_kwh, self.factor, self.error_s = rng.uniform(500, 9000), 1, 0
        self.sent_kw = self.queue = None
        self.stall = range(0)
        if rng.random() < 0.3:
            first = rng.randint(6, 60)
            self.stall = range(first, first + 6 * 23)
        self.outcome = Outcome([kind, "live" if self.live else "replay"])

    def run(self):
        self.report(self.rng.randint(24, 40))
        while self.step < STEPS - 70:
            mishap = self.rng.choice(_ANY + _OF_COUNTERS * (self.kind == "counter"))
            self.outcome.mishaps.append(f"{mishap} at {self.step}")
            getattr(self, mishap.replace(" ", "_"))()
            self.report(self.rng.randint(8, 24))
            self.save()
        self.report(STEPS + 1 - self.step)
        self.step = STEPS
        self.save()

    def clock_ahead(self):
        self.with_clock_off_by(self.rng.choice([1, 30, 355]) * DAY_S)

    def clock_behind(self):
        self.with_clock_off_by(-self.rng.choice([3, 40, 9000]) * DAY_S)

    def with_clock_off_by(self, error_s):
        self.error_s = error_s
        self.report(self.rng.choice([1, 7, 20]))
        self.error_s = 0

    def backlog(self):
        """The daemon is away, and the broker queues readings, perhaps not all."""
        self.save()
        self.queue = []
        self.report(self.rng.randint(8, 36))
        queue, self.queue = self.queue, None
        self.pipeline = Pipeline(self.config, self.database)
        self.step -= 1
        # A power value rightly holds for a while, though the samples after it are lost.
        room = (
            1000
            if self.kind in ("stamped power", "power on change")
            else self.rng.choice([8, 1000])
        )
        for number, message in enumerate(queue[:room]):
            self.send(*message, late_s=1 + number / 1000)
        self.step += 1

    def offline(self):
        self.send("up", "offline")
        self.step += self.rng.randint(8, 36)
        self.sent_kw = None

    def restart(self):
        self.save()
        self.pipeline = Pipeline(self.config, self.database)

    def unit(self):
        if self.is_far_from_zero():
            self.factor = self.rng.choice([1000, 0.001]) if self.factor == 1 else 1

    def adds_yesterday(self):
        self.step += self.rng.randint(1, 3)
        self.offset_kwh += self.rng.uniform(8, 40)

    def swap(self):
        self.step += self.rng.choice([0, 9, 36])
        sign = self.rng.choice([-1, 1]) if self.offset_kwh > 100 else 1
        self.offset_kwh += sign * self.rng.uniform(60, 100)

    def step_back(self):
        if self.is_far_from_zero():
            self.offset_kwh -= self.rng.uniform(1.1, 3)

    def reset(self):
        if self.is_far_from_zero():
            self.offset_kwh = -self.used_kwh[self.step]

    def glitch(self):
        error_kwh = self.rng.choice([-40, 40, 9000])
        self.offset_kwh += error_kwh
        self.report(1)
        self.offset_kwh -= error_kwh

    def is_far_from_zero(self):
        """Near 0, nothing tells a reset, a dip, a step back and a new unit apart."""
        return self.used_kwh[self.step] + self.offset_kwh > 20

    def report(self, steps):
        for _ in range(steps):
            step, kw = self.step, self.kw[self.step]
            if self.kind == "counter":
                self.send("kwh", round(self.used_kwh[step] + self.offset_kwh, 4) * self.factor)
            elif self.kind == "energy" and step:
                self.send("e", self.kw[step - 1] * STEP_S / HOUR_S)
            elif self.kind == "stamped power":
                self.send("w", {"ts": T0 + step * STEP_S, "v": 1000 * kw})
            elif self.kind == "power" or (self.kind == "power on change" and kw != self.sent_kw):
                self.send("w", 1000 * kw)
                self.sent_kw = kw
            if step % 3 == 0:
                self.send("out", outdoor_c(self.stall[0] if step in self.stall else step))
            self.step += 1

    def send(self, topic, value, late_s=0):
        if self.queue is not None:
            self.queue.append((topic, value))
            return
        wall_s, monotonic_s = self.clocks(self.step * STEP_S + late_s)
        self.pipeline.handle(topic, json.dumps(value).encode(), wall_s, False, monotonic_s)

    def save(self):
        wall_s, monotonic_s = self.clocks(self.step * STEP_S - 1)
        self.pipeline.save(wall_s, monotonic_s=monotonic_s)

    def clocks(self, after_s):
        return T0 + after_s + self.error_s, after_s if self.live else None

    def check(self):
        outcome, stored_kwh = self.outcome, 0
        for start_s, kwh, covered_s, marks, temp_c in hours.summaries(
            self.database, "p1", 0, math.inf, max_kw=50
        ):
            first = int(start_s - T0) // STEP_S
            stored_kwh += kwh
            if not 0 <= first <= STEPS:
                outcome.wrong.append(f"step {first} is outside the run")
                continue
            if temp_c is not None and first - 6 in self.stall and first + 6 in self.stall:
                outcome.wrong.append(f"step {first} has a stalled temperature")
            if marks & FLAGGED:
                outcome.flagged_h += covered_s / HOUR_S
            elif covered_s:
                true_kwh = self.drawn_while_covered(start_s, first)
                if abs(kwh - true_kwh) > (BRIDGED_KWH if marks & Mark.COARSE else EXACT_KWH):
                    outcome.wrong.append(f"step {first} has {kwh:.3f} kWh, not {true_kwh:.3f}")
                else:
                    outcome.right_h += covered_s / HOUR_S
        if stored_kwh > self.used_kwh[STEPS + 1] + BRIDGED_KWH:
            outcome.wrong.append(f"{stored_kwh:.1f} kWh in all, of {self.used_kwh[STEPS]:.1f}")
        return outcome

    def drawn_while_covered(self, start_s, first):
        stored = streams.read_hour(self.database, "p1", start_s).values()
        (seconds,) = (hour.seconds for hour in stored if isinstance(hour, EnergyHour))
        return sum(
            kw * (seconds >> number * STEP_S & (1 << STEP_S) - 1).bit_count() / HOUR_S
            for number, kw in enumerate(self.kw[first : first + 6])
        )


def outdoor_c(step):
    return round(4 + 5 * math.sin(2 * math.pi * step * STEP_S / DAY_S) + step / 50, 1)
