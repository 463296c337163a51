import socket
import urllib.error
import urllib.request

import pytest

from heatcast.config.schema import Metrics
from heatcast.demo.broker import free_port
from heatcast.gateway.daemon.metrics import serving
from heatcast.gateway.health.diagnosis import SignalReport, State
from heatcast.gateway.health.status import Problem, PumpStatus, Status
from support.gateway import OUTDOOR


def get(port, path="/metrics", accept="*/*"):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers={"Accept": accept})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read().decode()


def samples(text):
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


def signal(accepted, skipped):
    return SignalReport("power", "w", None, State.OK, 1.0, "kW", 0, accepted, skipped, "")


STATUS = Status(
    level="warning",
    running=True,
    outbox=3,
    problems=[Problem("signal_stale", "warning", "text", pump_id) for pump_id in ("a", "b")],
    pumps=[
        PumpStatus("a", 0.5, None, [signal(5, {"too late": 1}), signal(6, {"too late": 2})]),
        PumpStatus("b", 0.0, None, []),
    ],
)


@pytest.mark.parametrize("accept", ["*/*", "application/openmetrics-text; version=1.0.0"])
def test_these_series_are_served_and_no_others(accept):
    with serving(Metrics(port=(port := free_port())), lambda: STATUS):
        text = get(port, accept=accept)
    assert samples(text) == {
        "heatcast_level": 1,
        "heatcast_outbox_messages": 3,
        'heatcast_problems{code="signal_stale"}': 2,
        'heatcast_coverage_ratio{pump="a"}': 0.5,
        'heatcast_coverage_ratio{pump="b"}': 0,
        'heatcast_readings_total{pump="a"}': 11,
        'heatcast_readings_total{pump="b"}': 0,
        'heatcast_skipped_total{pump="a",reason="too late"}': 3,
    }


@pytest.mark.parametrize(("path", "status", "code"), [("/", STATUS, 404), ("/metrics", None, 503)])
def test_another_path_or_a_daemon_without_a_status_gives_an_error(path, status, code):
    with (
        serving(Metrics(port=(port := free_port())), lambda: status),
        pytest.raises(urllib.error.HTTPError, match=str(code)),
    ):
        get(port, path)


def test_a_port_that_is_taken_stops_the_daemon_with_the_cause(new_gateway):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        gateway = new_gateway(metrics={"port": port})
        gateway.start(wait=False)
        assert gateway.process.wait(60) == 1
    assert f"metrics: cannot listen on 127.0.0.1:{port}: " in gateway.log()


def test_a_running_daemon_serves_its_status(broker, new_gateway):
    port = free_port()
    gateway = new_gateway(OUTDOOR, broker={"url": broker.url}, metrics={"port": port})
    gateway.replay((0, "out", "junk"), (1, "out", "1"))
    gateway.start()
    broker.wait_for("heatcast/v1/gateways/+/health")
    found = samples(get(port))
    assert found['heatcast_skipped_total{pump="p1",reason="malformed"}'] == 1
    assert found["heatcast_level"] == 2
    assert gateway.config.metrics.host == "127.0.0.1"
