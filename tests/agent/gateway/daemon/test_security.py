import re
import signal
import socket
import ssl
import subprocess
import sys

import pytest

from heatcast.config.credentials import tls_context
from heatcast.config.schema import Broker
from heatcast.core.errors import HeatcastError
from heatcast.mqtt.visit import visit
from support import eventually
from support.authority import authority, example_broker, make_authority, uplink
from support.fleet import report
from support.gateway import FORECAST_TOPIC, OUTDOOR, PUMP, toml_section

HEALTH_TOPIC = "heatcast/v1/gateways/p1/health"
IMPATIENT = (
    "from heatcast.mqtt import link; link._LONGEST_RETRY_S = 0.3;"
    "from heatcast.cli.main import main; main()"
)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder, other = (tmp_path_factory.mktemp("certificates") for _ in range(2))
    make_authority(folder, "p1", "operator")
    authority(other, "ca")
    (other / "ca.crt").rename(folder / "other-ca.crt")
    return folder


@pytest.fixture
def operator(new_broker, certificates):
    return example_broker(new_broker, certificates)


def test_the_collector_works_over_tls_and_trusts_no_other_broker(
    operator, certificates, new_gateway, spawn, tmp_path
):
    def collect(db, ca_file):
        files = {"--ca-file": ca_file, "--cert-file": "operator.crt", "--key-file": "operator.key"}
        options = [word for flag, name in files.items() for word in (flag, certificates / name)]
        url = f"mqtts://127.0.0.1:{operator.port}"
        return spawn("collect", "--broker", url, "--db", tmp_path / db, *options)[1]

    log, wary_log = collect("fleet.db", "ca.crt"), collect("wary.db", "other-ca.crt")
    new_gateway(uplink=uplink(operator, certificates)).start(wait=False)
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


def test_check_finds_a_refusal_and_no_subscriber_sees_its_test(operator, certificates, new_gateway):
    own, heard = uplink(operator, certificates), []
    listener = uplink(operator, certificates, cert_file="operator.crt", key_file="operator.key")
    pumps = "".join(toml_section("[[pump]]", PUMP | {"id": f"q{n}"}) for n in range(2))
    with visit("test", Broker(**listener), ["heatcast/v1/#"], heard.append) as link:
        assert f"ok    uplink: {own['url']}\n" in new_gateway(uplink=own).cli("check", exit_code=1)
        output = new_gateway(top='gateway_id = "g"', uplink=own).cli("check", exit_code=1)
        assert re.search('FAIL .*gateways/g/health .not authorized.*gateway_id = "p1"', output)
        output = new_gateway(top=pumps, uplink=own).cli("check", exit_code=1)
        assert re.search("FAIL .*q0/forecast .not authorized.*2 topics", output)
        assert link.publish_and_wait("heatcast/v1/outlook/last", b"1", 60) is None
        eventually(lambda: heard)
    assert [message.topic for message in heard] == ["heatcast/v1/outlook/last"]


def test_a_stored_id_stays_and_its_refused_health_is_loud(operator, certificates, new_gateway):
    gateway = new_gateway()
    stored = gateway.forecast()["gateway_id"]
    gateway.configure(uplink=uplink(operator, certificates))
    gateway.start(wait=False)
    refusal = f"refused heatcast/v1/gateways/{stored}/health (not authorized)"
    eventually(lambda: refusal in gateway.cli("status", exit_code=None))
    assert gateway.log().count(refusal) == 1


def test_the_default_id_is_the_uplinks_name_and_is_kept(certificates, new_gateway):
    login = {"url": "mqtt://127.0.0.1:1", "username": "house-7"}
    assert new_gateway(broker=login).forecast()["gateway_id"].startswith("gw-")
    odd = login | {"username": "a/b"}
    assert new_gateway(uplink=odd).forecast()["gateway_id"].startswith("gw-")
    gateway = new_gateway(uplink=login | {"username": "mistyped"})
    gateway.cli("check", exit_code=1)
    for name in ("house-7", "another"):
        gateway.configure(uplink=login | {"username": name})
        assert gateway.forecast()["gateway_id"] == "house-7"


def test_a_certificate_expires_is_renewed_and_is_revoked(new_broker, new_gateway, tmp_path):
    make_authority(tmp_path, "operator")
    authority(tmp_path, "issue", "p1", days=10)
    operator = example_broker(new_broker, tmp_path)
    gateway = new_gateway(uplink=uplink(operator, tmp_path))
    assert re.search(r"note .*p1.crt expires on \d{4}-", gateway.cli("check", exit_code=1))
    gateway.start(wait=False, command=(sys.executable, "-c", IMPATIENT))
    operator.wait_for(HEALTH_TOPIC, lambda health: "certificate_expiring" in str(health))

    sign = (
        "openssl ca -config issued/ca.cnf -extensions holder -batch -in issued/p1.csr -out p1.crt"
    )
    past = ["-startdate", "20000101000000Z", "-enddate", "20010203000000Z"]
    subprocess.run([*sign.split(), *past], cwd=tmp_path, check=True, capture_output=True)
    assert "p1.crt expired on 2001-02-03" in gateway.cli("status", exit_code=2)
    assert re.search("FAIL  uplink .*p1.crt expired on", gateway.cli("check", exit_code=1))
    operator.stop()
    operator.start()
    eventually(lambda: "p1.crt expired on" in gateway.log())

    (tmp_path / "p1.crt").write_text("half copied")
    eventually(lambda: "going on with what was read before" in gateway.log())
    authority(tmp_path, "renew", "p1")
    gateway.process.send_signal(signal.SIGHUP)
    operator.wait_for(HEALTH_TOPIC, lambda h: h["online"] and "certificate" not in str(h))

    stolen = Broker(**uplink(operator, tmp_path, cert_file="stolen.pem", key_file=None))
    (tmp_path / "stolen.pem").write_text("".join(p.read_text() for p in tmp_path.glob("p1.*")))
    gateway.stop()
    authority(tmp_path, "revoke", "p1")
    authority(tmp_path, "issue", "p1")
    operator.stop()
    operator.start()
    with pytest.raises(HeatcastError), visit("uplink", stolen):
        pass
    eventually(lambda: "certificate verify failed" in operator.log())
    assert "ok    uplink" in gateway.cli("check", exit_code=1)


def test_the_authority_passes_the_strict_checks_of_python_3_13(operator, certificates):
    context = tls_context(Broker(**uplink(operator, certificates)))
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        socket.create_connection(("127.0.0.1", operator.port)) as plain,
        context.wrap_socket(plain, server_hostname="127.0.0.1") as secure,
    ):
        assert secure.getpeercert()["subjectAltName"] == (("IP Address", "127.0.0.1"),)
    for words in (["ca"], ["issue", "p1"], ["issue", "../x"], ["renew", "x"], ["revoke", "ca"], []):
        with pytest.raises(subprocess.CalledProcessError):
            authority(certificates, *words)


def test_the_collector_names_certificates_that_are_due(new_broker, spawn, tmp_path):
    make_authority(tmp_path, "operator", days=5)
    files = ["--ca-file", tmp_path / "ca.crt", "--cert-file", tmp_path / "operator.crt"]
    url = f"mqtts://127.0.0.1:{example_broker(new_broker, tmp_path).port}"
    options = [*files, "--key-file", tmp_path / "operator.key", "--db", tmp_path / "fleet.db"]
    process, log = spawn("collect", "--broker", url, *options)
    eventually(lambda: "the broker's certificate expires on" in log())
    assert "operator.crt expires on" in log()
    process.send_signal(signal.SIGHUP)
    process.terminate()
    assert process.wait(30) == 0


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
