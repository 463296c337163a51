import json
import os
import subprocess
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from heatcast.config.schema import HomeAssistant
from heatcast.core.timestamps import iso
from heatcast.demo.broker import free_port
from heatcast.gateway.home_assistant.connection import connected
from support import eventually
from support.mosquitto import Mosquitto


class Core:
    """Real Home Assistant, with its MQTT integration on a real Mosquitto."""

    def __init__(self, folder, broker):
        self.folder, self.broker, self.port, self.process = folder, broker, free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"
        self.token_file = folder / "token"
        self.section = {"url": self.url, "token_file": str(self.token_file)}

    def start(self):
        script = Path(__file__).with_name("run_core.py")
        arguments = map(str, (script, self.folder, self.port, self.broker.port))
        with (self.folder / "log").open("a") as log:
            command = [os.environ["HOME_ASSISTANT_PYTHON"], "-I", *arguments]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(self._runs, 180)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def log(self):
        return (self.folder / "log").read_text()

    def rest(self, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers = {"Authorization": f"Bearer {self.token_file.read_text()}"}
        method = "POST" if body else "GET"
        connection.request(method, f"/api/{path}", body and json.dumps(body), headers)
        with connection.getresponse() as response:
            return json.load(response)

    def call(self, command, **arguments):
        with connected(HomeAssistant(**self.section)) as connection:
            return connection.call(command, **arguments)

    def set(self, entity, state, unit):
        attributes = {"unit_of_measurement": unit}
        self.rest(f"states/{entity}", {"state": str(state), "attributes": attributes})

    def record(self, entity, unit, first_s, values):
        """Hourly statistics, as the mock's method of this name takes them."""
        unit_class = {"Wh": "energy", "W": "power", "°F": "temperature"}[unit]
        has_sum, total, rows = unit_class == "energy", 0, []
        for hour, value in enumerate(values):
            if value is not None:
                total += value
                row = {"sum": total, "state": total} if has_sum else {"mean": value}
                rows.append({"start": iso(first_s + 3600 * hour), **row})
        metadata = {
            "statistic_id": entity,
            "name": None,
            "source": "recorder",
            "has_sum": has_sum,
            "mean_type": int(not has_sum),
            "unit_class": unit_class,
            "unit_of_measurement": unit,
        }
        self.call("recorder/import_statistics", metadata=metadata, stats=rows)
        last = {"start_time": rows[-1]["start"], "statistic_ids": [entity], "period": "hour"}
        eventually(lambda: self.call("recorder/statistics_during_period", **last), 180)

    def _runs(self):
        assert self.process.poll() is None, self.log()
        with suppress(OSError):
            return self.rest("config")["state"] == "RUNNING"


@pytest.fixture(scope="session")
def core(tmp_path_factory):
    broker = Mosquitto(tmp_path_factory.mktemp("mosquitto"), "allow_anonymous true")
    running = Core(tmp_path_factory.mktemp("core"), broker)
    broker.start()
    try:
        running.start()
        yield running
    finally:
        running.stop()
        broker.stop()
