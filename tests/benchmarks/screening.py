"""What the screening of spans sets aside in real fleets, and how many planted faults it finds.

    python tests/benchmarks/screening.py DATA

A fault is planted in a pump's last days, after at least 90 sound ones, and ends in heating weather.
It is found if 70% of its real energy is set aside, or of its days for a temperature.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from heatcast.datasets.reader import read_dataset
from heatcast.readings.spans.screen import without_false_use, without_faulty_temperatures

FLEETS = ("swiss-pumps", "britain-pumps", "swiss-homes")
OTHERS = ("iowa-transformers", "quebec", "houston", "purdue")
# Each has its days, and what it makes of an array with a row for each day.
ENERGY_FAULTS = {
    "Zeros, 7 days": (7, lambda values: 0 * values),
    "Zeros, 45 days": (45, lambda values: 0 * values),
    "Zeros, 150 days": (150, lambda values: 0 * values),
    "A twentieth, 90 days": (90, lambda values: values / 20),
    "A third, 45 days": (45, lambda values: values / 3),
    "Two thirds, 45 days": (45, lambda values: values * 2 / 3),
    "Flat, 30 days": (30, lambda values: np.nanmean(values) + 0 * values),
    "A copied week, 28 days": (28, lambda values: values[-35:-28][np.arange(len(values)) % 7]),
}
TEMPERATURE_FAULTS = {
    "Stuck temperature, 30 days": lambda temp_c: np.full_like(temp_c, temp_c[-30]),
    "22 °C too cold, 30 days": lambda temp_c: temp_c - 22.5,
    "Indoor temperature, 30 days": lambda temp_c: 21 + temp_c / 20,
}


def set_aside(history, climate):
    """The days that lose their energy, and those that lose their temperature."""
    temps = without_faulty_temperatures(history, climate).history
    use = without_false_use(temps, climate)
    kept = use.for_peaks or use.history
    return (
        np.isnan(kept.daily_kwh) & np.isfinite(history.daily_kwh),
        np.isnan(temps.temp_c) & np.isfinite(history.temp_c),
    )


def ending_in_the_cold(history, days, rng):
    sound = np.isfinite(history.daily_kwh)
    ends = [
        end
        for end in range(days + 90, len(sound))
        if sound[end - days - 7 : end].all()
        and np.nanmean(history.temp_c[end - min(days, 30) : end]) < 7
        and history.daily_kwh[end - days : end].mean() > 2
    ]
    return history.between(0, history.first_day + rng.choice(ends)) if ends else None


def found_share(devices, days, fault, of_energy):
    rng, found = np.random.default_rng(0), []
    for device in devices:
        if (past := ending_in_the_cold(device.history, days, rng)) is None:
            continue
        changed = {}
        for name in ("daily_kwh", "measured_kwh", "hourly_kw") if of_energy else ("temp_c",):
            changed[name] = values = getattr(past, name).copy()
            if np.isfinite(values).any():
                values[-days:] = fault(values)[-days:]
        gone = set_aside(replace(past, **changed), device.climate(past.end_day))[not of_energy]
        weight = past.daily_kwh[-days:] if of_energy else np.ones(days)
        found.append(weight @ gone[-days:] > 0.7 * weight.sum())
    return f"{np.mean(found):.0%}"


def main(data):
    fleets = {name: read_dataset(data / name).devices for name in (*FLEETS, *OTHERS)}
    for name, devices in fleets.items():
        gone = [set_aside(each.history, each.climate(each.history.end_day)) for each in devices]
        days = sum(np.isfinite(each.history.daily_kwh).sum() for each in devices)
        energy, temps = np.hstack(gone).sum(axis=1) / days
        print(f"{name}: {energy:.2%} of days lose their energy, and {temps:.2%} their temperature")
    rows = [(name, *fault, True) for name, fault in ENERGY_FAULTS.items()]
    for name, *fault in rows + [(name, 30, f, False) for name, f in TEMPERATURE_FAULTS.items()]:
        print(f"| {name} | {' | '.join(found_share(fleets[each], *fault) for each in FLEETS)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
