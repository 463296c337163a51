"""Follows docs/operator/fleet.md, with three real daemons on the shipped broker."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

from heatcast.bundles import bundle, signed
from heatcast.core.message import forecast_topic, health_topic
from heatcast.demo.broker import free_port
from support import ROOT, eventually
from support.authority import EXAMPLE, example_broker
from support.fleet import report
from support.trainer import changed

PAGE = (ROOT / "docs" / "operator" / "fleet.md").read_text()


def an_id(is_staged):
    stage = signed.Update(3, 1, b"", b"", percent=5)
    return next(id for n in count(100) if stage.picks(id := f"house-{n}") == is_staged)


class Maker:
    """Types the page's commands and files, with the test's addresses."""

    def __init__(self, folder):
        self.folder, self.port = folder, 8883

    def block(self, heading, language):
        section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]

    def local(self, text):
        return text.replace("grid.example", "127.0.0.1").replace(":8883", f":{self.port}")

    def follow(self, heading, pump="house-7", **variables):
        script = self.local(self.block(heading, "sh")).replace("house-7", pump)
        path = os.pathsep.join([str(EXAMPLE), str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=os.environ | variables | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def test_a_fleet_is_set_up_renewed_updated_rolled_back_and_erased(
    tmp_path, new_broker, new_gateway, spawn
):
    (folder := tmp_path / "maker").mkdir()
    maker, db = Maker(folder), str(folder / "fleet.db")
    key = re.search('public_key = "(.*)"', maker.follow("Set up the broker"))[1]
    broker, sensors = example_broker(new_broker, folder), new_broker()
    maker.port = broker.port

    def start_service():
        settings = maker.local(maker.block("Collect", "toml")).replace("8080", str(free_port()))
        (folder / "operator.toml").write_text(settings)
        process, log = spawn("service", "--config", folder / "operator.toml")
        eventually(lambda: "serving" in log() or process.poll(), 120)
        assert process.poll() is None, log()
        return process

    def restart_broker():
        broker.stop()
        broker.start()

    service = start_service()
    staged, other = an_id(is_staged=True), an_id(is_staged=False)
    gateways = {id: new_gateway() for id in ("house-7", staged, other)}
    for id, gateway in gateways.items():
        maker.follow("Add a gateway", id, DAYS="10" if id == "house-7" else "")
        for name in ("ca.crt", f"{id}.crt", f"{id}.key"):
            shutil.copy(folder / name, gateway.folder)
        gateway.config_path.write_text(maker.local(maker.block("Add a gateway", "toml")))
        place = {"PUMP": id, "FEEDER": "T1", "LAT": "52.2", "LON": "21.0"}
        gateway.start(env=os.environ | place | {"SENSORS": sensors.url, "UPDATE_KEY": key})
    sensors.publish("heatpump/power", "1500")

    def wait_for_models(*names):
        def running():
            return [(broker.retained(forecast_topic(id)) or {}).get("model") for id in gateways]

        eventually(lambda: running() == list(names), 120)

    def warns_of_expiry(health):
        return any("certificate" in problem["code"] for problem in health.get("problems", []))

    shipped = bundle.read_manifest(bundle.default_bundle_dir(), bundle.Manifest).name
    wait_for_models(shipped, shipped, shipped)
    eventually(lambda: [feeder["pumps"] for feeder in report(db)["feeders"]] == [3])
    eventually(lambda: "certificate" in maker.follow("Watch"))

    maker.follow("Renew a certificate")
    shutil.copy(folder / "house-7.crt", gateways["house-7"].folder)
    restart_broker()
    broker.wait_for(health_topic("house-7"), lambda it: it["online"] and not warns_of_expiry(it))

    changed(bundle.default_bundle_dir(), folder / "my-model", bundle.Manifest, name="mine")
    maker.follow("Stage an update")
    wait_for_models(shipped, "mine", shipped)
    maker.follow("Send it to all")
    wait_for_models("mine", "mine", "mine")
    maker.follow("Roll back")
    wait_for_models(shipped, shipped, shipped)

    maker.follow("Shut a gateway out")
    restart_broker()
    maker.follow("Erase a household")
    service.terminate()
    service.wait(60)
    start_service()
    assert broker.wait_for(health_topic(other), lambda health: health["online"])
    assert not broker.retained(forecast_topic("house-7"))
    assert not broker.retained(health_topic("house-7"))
    found = report(db)
    assert [feeder["pumps"] for feeder in found["feeders"]] == [2]
    assert "house-7" not in json.dumps(found)
    assert not [path for path in folder.glob("fleet.db*") if b"house-7" in path.read_bytes()]
    assert all(gateway.process.poll() is None for gateway in gateways.values())
