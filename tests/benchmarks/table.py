"""Prints the manual's table of benchmarks, with release 0.2.0 measured in the same run.

make bench [ONLY="forecast memory"]
"""

import sys
from tempfile import TemporaryDirectory

import footprint
from forecast import forecast_ms

from support import ROOT
from support.checkouts import release_in


def forecast(release):
    kinds = ("a month's first forecast", "a later forecast")
    for kind, own_ms, old_ms in zip(kinds, *forecast_ms(release), strict=True):
        yield f"CPU for {kind}", f"{own_ms:.1f} ms, {own_ms / old_ms:.2f} times", f"{old_ms:.1f} ms"


def message(release):
    both = footprint.cpu(ROOT, release)
    yield "CPU for a QoS 0 message, over a bare loop's", *(f"{x['ratio']:.2f}" for x in both)
    yield "The same for a bare loop that speaks MQTT 5", f"{both[0]['bare_mqtt5_ratio']:.2f}", ""


def memory(release):
    both = footprint.memory(ROOT, release)
    yield "Resident memory, idle", *(f"{x['idle_mib']:.1f} MiB" for x in both)
    yield "Resident memory, both processes' peaks", *(f"{x['peak_mib']:.1f} MiB" for x in both)


def install(release):
    yield "A plain install", *(f"{x['mib']:.1f} MiB" for x in footprint.install(ROOT, release))


def disk(release):
    both = footprint.disk(ROOT, release)
    yield "Disk writes a day, flushed every 30 s", *(f"{x['flushed_mb']:.1f} MB" for x in both)
    yield "The same, as this kernel flushes", *(f"{x['pages_mb']:.1f} MB" for x in both)
    yield "The same, as passed to `write`", *(f"{x['calls_mb']:.1f} MB" for x in both)


if __name__ == "__main__":
    checks = {each.__name__: each for each in (forecast, message, memory, install, disk)}
    names = sys.argv[1:]
    if unknown := set(names) - set(checks):
        sys.exit(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(checks)}")
    with TemporaryDirectory() as folder:
        release = release_in(folder)
        print("| | Now | 0.2.0 |\n|---|---|---|", flush=True)
        for name in names or checks:
            for cells in checks[name](release):
                print("|", " | ".join(cells), "|", flush=True)
