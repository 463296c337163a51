import csv
import io
import json
import subprocess
import sys
from datetime import UTC, datetime

from click.testing import CliRunner

from heatcast.cli.main import main
from heatcast.config.load import load_config
from heatcast.gateway.store import streams
from heatcast.gateway.store.database import Database
from support import T0, eventually

PUMP = {"id": "p1", "latitude": 47.4, "longitude": 8.6, "timezone": "Europe/Zurich"}
POWER = {"signal": "power", "topic": "w", "unit": "W"}
COUNTER = {"signal": "counter", "topic": "kwh", "unit": "kWh"}
OUTDOOR = {"signal": "outdoor_temp", "topic": "out"}
STAMPED = {"field": "v", "time_field": "ts"}
ENERGY = {"signal": "energy", "topic": "e", "unit": "kWh", "interval": "1h", **STAMPED}
NO_DELAY = {"block": "none"}  # as a [forecast] section
FORECAST_TOPIC = "heatcast/v1/p1/forecast"


def toml_section(title, values):
    return f"{title}\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())


def capture_line(time_s, topic, payload, retain=False):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    tst = datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    return json.dumps({"tst": tst, "topic": topic, "retain": int(retain), "payload": text}) + "\n"


class Gateway:
    """One pump's configuration and state, used through the command line."""

    def __init__(self, folder, *sources, pump=None, top="", **sections):
        self.folder, self.config_path, self.process = folder, folder / "heatcast.toml", None
        self.configure(*sources, pump=pump, top=top, **sections)

    def configure(self, *sources, pump=None, meter=None, top="", **sections):
        # Nothing listens on port 1, so a test that forgets its broker reaches no one else's.
        sections.setdefault("broker", {"url": "mqtt://127.0.0.1:1"})
        parts = [top, *(toml_section(f"[{name}]", values) for name, values in sections.items())]
        parts.append(toml_section("[[pump]]", PUMP | (pump or {})))
        parts += [toml_section("[pump.meter]", meter)] if meter else []
        parts += [toml_section("[[pump.source]]", source) for source in sources]
        self.config_path.write_text("\n".join(parts))

    @property
    def config(self):
        return load_config(self.config_path)

    def database(self):
        return Database(self.folder / "state")

    def cli(self, *arguments, exit_code=0):
        words = [*map(str, arguments), "--config", str(self.config_path)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert exit_code in (None, result.exit_code), result.output
        return result.output if exit_code else result.stdout

    def replay(self, *messages):
        """Each message is (seconds after T0, topic, payload) and, if retained, True."""
        path = self.folder / "capture.jsonl"
        path.write_text("".join(capture_line(T0 + after_s, *rest) for after_s, *rest in messages))
        self.cli("replay", path)
        return self.hours()

    def hours(self):
        def cell(name, text):
            return text if name in ("time", "flags") else float(text) if text else None

        rows = csv.DictReader(io.StringIO(self.cli("export", "--pump", "p1")))
        return [{name: cell(name, text) for name, text in row.items()} for row in rows]

    def total_kwh(self):
        return sum(hour["energy_kwh"] or 0 for hour in self.hours())

    def skipped(self):
        with self.database() as database:
            tallies = streams.tallies(database, "p1").values()
        return {reason: count for tally in tallies for reason, count in tally.skipped.items()}

    def forecast(self, at=None):
        return json.loads(self.cli("forecast", "--pump", "p1", "--json", *["--at", at] * bool(at)))

    def start(self, wait=True, command=(sys.executable, "-m", "heatcast"), **options):
        connections = self.log().count("broker: connected")
        with (self.folder / "log").open("a") as log:
            arguments = [*command, "run", "--config", self.config_path]
            self.process = subprocess.Popen(arguments, stderr=log, **options)
        if wait:
            eventually(
                lambda: self._alive() and self.log().count("broker: connected") > connections
            )

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return path.read_text() if (path := self.folder / "log").exists() else ""

    def _alive(self):
        assert self.process.poll() is None, self.log()
        return True


def column(hours, name):
    return [hour[name] for hour in hours]
