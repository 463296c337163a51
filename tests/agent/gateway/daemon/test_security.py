import re
import subprocess
import sys

import pytest

from support import ROOT, eventually
from support.fleet import report
from support.gateway import FORECAST_TOPIC, OUTDOOR

EXAMPLE = ROOT / "deploy" / "mosquitto"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for name in ("ca", "other-ca", "broker", "p1", "operator"):
        signed = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
        signed += " -addext basicConstraints=CA:false"
        extras = "-addext keyUsage=keyCertSign" if name.endswith("ca") else signed
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.crt {extras}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "heatcast.acl").write_text((EXAMPLE / "heatcast.acl").read_text())
    return folder


@pytest.fixture
def operator(new_broker, certificates):
    """The shipped example, but for its paths and its listener."""
    settings = (EXAMPLE / "heatcast.conf").read_text().replace("listener 8883\n", "")
    broker = new_broker(settings.replace("/etc/mosquitto/heatcast", str(certificates)))
    files = {"--cafile": "ca.crt", "--cert": "operator.crt", "--key": "operator.key"}
    broker.client_options = [
        word for flag, name in files.items() for word in (flag, certificates / name)
    ]
    return broker


def uplink(operator, certificates, **changes):
    files = {"ca_file": "ca.crt", "cert_file": "p1.crt", "key_file": "p1.key"} | changes
    url = f"mqtts://{files.pop('host', '127.0.0.1')}:{operator.port}"
    return {"url": url} | {key: str(certificates / name) for key, name in files.items() if name}


def test_the_collector_works_over_tls_and_trusts_no_other_broker(
    operator, certificates, new_gateway, spawn, tmp_path
):
    def collect(db, ca_file):
        files = {"--ca-file": ca_file, "--cert-file": "operator.crt", "--key-file": "operator.key"}
        options = [word for flag, name in files.items() for word in (flag, certificates / name)]
        url = f"mqtts://127.0.0.1:{operator.port}"
        return spawn("collect", "--broker", url, "--db", tmp_path / db, *options)[1]

    log, wary_log = collect("fleet.db", "ca.crt"), collect("wary.db", "other-ca.crt")
    new_gateway(top='gateway_id = "p1"', uplink=uplink(operator, certificates)).start(wait=False)
    eventually(lambda: "connected" in log() and report(tmp_path / "fleet.db")["pumps"] == 1)
    eventually(lambda: "certificate verify failed" in wary_log())
    assert report(tmp_path / "wary.db")["pumps"] == 0


def test_a_gateway_can_write_only_its_own_topics(operator, certificates, new_gateway):
    other = '[[pump]]\nid = "neighbour"\nlatitude = 1\nlongitude = 1\ntimezone = "UTC"'
    gateway = new_gateway(top=f'gateway_id = "p1"\n{other}', uplink=uplink(operator, certificates))
    gateway.start(wait=False)
    assert operator.wait_for(FORECAST_TOPIC)["pump_id"] == "p1"
    operator.wait_for(
        "heatcast/v1/gateways/p1/health", lambda health: "publish_refused" in str(health)
    )
    assert operator.retained("heatcast/v1/neighbour/forecast") is None
    assert "1 in the outbox" in gateway.cli("status", exit_code=2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ca_file": "other-ca.crt"}, "certificate verify failed"),
        ({"ca_file": None}, "certificate verify failed"),
        ({"host": "localhost"}, "Hostname mismatch"),
        ({"cert_file": None, "key_file": None}, "certificate|cannot connect"),
        ({"key_file": "ca.key"}, "uplink.cert_file and key_file: cannot be loaded"),
    ],
)
def test_tls_is_verified_both_ways(operator, certificates, new_gateway, changes, message):
    gateway = new_gateway(uplink=uplink(operator, certificates, **changes))
    (line,) = (line for line in gateway.cli("check", exit_code=1).splitlines() if "uplink" in line)
    assert re.match(f"FAIL .*({message})", line)


@pytest.mark.parametrize("key", ["password_file", "password_env"])
def test_a_password_works_and_shows_nowhere(new_broker, new_gateway, tmp_path, monkeypatch, key):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", "s3cret"], check=True)
    broker = new_broker(f"allow_anonymous false\npassword_file {tmp_path / 'users'}")
    broker.client_options = ["-u", "me", "-P", "s3cret"]
    where = {"password_file": str(tmp_path / "password"), "password_env": "MQTT_SECRET"}[key]
    gateway = new_gateway(OUTDOOR, broker={"url": broker.url, "username": "me", key: where})
    for password in ("s3cret-not", "s3cret"):
        (tmp_path / "password").write_text(f"{password}\n")
        monkeypatch.setenv("MQTT_SECRET", password)
        output = gateway.cli("check", "--seconds", 1, exit_code=1)
        assert ("not authorized" in output) == (password != "s3cret")
        assert "s3cret" not in output
    gateway.start()
    published = [
        broker.wait_for(topic) for topic in (FORECAST_TOPIC, "heatcast/v1/gateways/+/health")
    ]
    gateway.stop()
    stored = b"".join(file.read_bytes() for file in (gateway.folder / "state").iterdir())
    assert "s3cret" not in f"{gateway.log()}{published}{stored}"


def test_nothing_is_contacted_but_the_brokers(strace, new_broker, new_gateway, monkeypatch):
    sensors, operator = new_broker(), new_broker()
    gateway = new_gateway(OUTDOOR, broker={"url": sensors.url}, uplink={"url": operator.url})
    monkeypatch.setenv("HOME", str(gateway.folder / "home"))
    (gateway.folder / "home").mkdir()
    trace = gateway.folder / "trace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg,execve"
    gateway.start(
        command=(strace, "-Df", "-o", trace, "-e", calls, sys.executable, "-m", "heatcast")
    )
    operator.wait_for(FORECAST_TOPIC)
    gateway.stop()
    eventually(lambda: "heatcast.gateway.issuing.worker" in trace.read_text())
    addresses = set(re.findall(r'sin6?_port=htons\((\d+)\).*?"([^"]+)"', trace.read_text()))
    assert {host for _, host in addresses} == {"127.0.0.1"}
    outside = {int(port) for port, _ in addresses} - {sensors.port, operator.port}
    assert len(outside) <= 2  # paho wakes its thread through a loopback socket pair
    assert list((gateway.folder / "home").iterdir()) == []


def test_telemetry_is_off_before_onnxruntime_loads(monkeypatch):
    """The import itself is stopped, so nothing can report even if this fails."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = """
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(stop)
import heatcast.gateway.issuing.worker
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"1\n"
