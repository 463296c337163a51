import msgspec
import pytest
from click.testing import CliRunner
from nacl.signing import SigningKey

from heatcast.bundles import bundle, signed
from heatcast.bundles.virtual_meter_manifest import VirtualMeterManifest
from heatcast.core.errors import HeatcastError
from heatcast.core.message import health_topic
from heatcast.core.updates import UpdateRefusedError
from heatcast.gateway.issuing.trial import install_update
from heatcast_trainer import publishing
from heatcast_trainer.cli import commands
from support import T0, eventually
from support.fleet import deliver, forecast, heatcast
from support.gateway import FORECAST_TOPIC
from support.page import page_of
from support.trainer import CHANNEL_SOURCES, as_messages, changed, read_csv

NOW_S = 1_800_000_000


def update(version, percent=100, manifest=b"a"):
    return signed.Update(3, version, manifest, b"", percent=percent)


def versioned(new, version, *earlier, is_own=True):
    retained = [publishing.Retained(each, is_own) for each in earlier]
    return publishing.versioned(new, version, retained, NOW_S).version


def test_the_default_version_is_above_all_that_gateways_can_have_taken():
    assert versioned(update(1), None, update(7)) == NOW_S
    assert versioned(update(1), None, update(7), update(NOW_S + 5, 5)) == NOW_S + 6
    assert versioned(update(1), None, update(2**53)) == 2**53 + 1
    assert versioned(update(1), None, update(2**53), is_own=False) == NOW_S


@pytest.mark.parametrize("percent", [0, 5, 50, 100])
def test_a_stage_keeps_its_version_if_it_is_widened_or_withdrawn(percent):
    assert versioned(update(1, percent), 7, update(6), update(7, 5)) == 7


@pytest.mark.parametrize(
    ("new", "version", "earlier", "cause"),
    [
        (update(1), 6, update(7), "would ignore"),
        (update(1), 6, update(7, 5), "would ignore"),
        (update(1, manifest=b"old"), 7, update(7), "would ignore"),
        (update(1, 5), 7, update(7, 50), "would ignore"),
        (update(1, 5), 7, update(7, 0, b""), "would ignore"),
        (update(1, 0), 7, update(7), "would ignore"),
        (update(1), 1000 * NOW_S, update(7), "would block"),
        (update(1), 2027011401, update(7), "would block"),
    ],
)
def test_a_version_that_would_do_nothing_or_harm_is_refused(new, version, earlier, cause):
    with pytest.raises(HeatcastError, match=cause):
        versioned(new, version, earlier)


def test_each_stage_picks_its_share_and_all_of_a_narrower_one():
    ids = [f"house-{number}" for number in range(2000)]
    none, few, half, all_ = (set(filter(update(n + 1, n).picks, ids)) for n in (0, 5, 50, 100))
    assert (len(none), len(all_), few < half) == (0, 2000, True)
    assert (len(few), len(half)) == (pytest.approx(100, abs=30), pytest.approx(1000, abs=70))


def test_a_stage_is_published_and_withdrawn_and_a_refusal_reaches_the_operator(
    broker, new_gateway, tmp_path
):
    def trainer(*words, exit_code=0):
        result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    def publish(*words, key="key", exit_code=0):
        options = "--signing-key", tmp_path / key, "--broker", broker.url
        return trainer("publish", *words, *options, exit_code=exit_code)

    def runs(name):
        return broker.wait_for(FORECAST_TOPIC, lambda found: found["model"] == name)

    folder = changed(bundle.default_bundle_dir(), tmp_path / "new", bundle.Manifest, name="new")
    top = 'gateway_id = "gw-1"\n' + trainer("keygen", tmp_path / "key")
    gateway = new_gateway(top=top, broker={"url": broker.url})
    assert "for 99% of gateways" in publish(folder, "--percent", 99)
    gateway.start()
    runs("new")
    assert "would ignore" in publish("shipped", "--version", 1, exit_code=1)
    assert "Withdrew" in publish(folder, "--percent", 0)
    runs("default-3")

    trainer("keygen", tmp_path / "other")
    assert "Another key" in publish(folder, key="other")
    health = eventually(
        lambda: "reason" in str(found := broker.retained(health_topic("gw-1"))) and found
    )
    assert {"code": "update_refused", "pump_id": None, "reason": "bad_signature"} in health[
        "problems"
    ]
    deliver(db := str(tmp_path / "fleet.db"), forecast("p1"), (health_topic("gw-1"), health))
    for text in (heatcast("report", "--db", db), page_of(db, "/pump/p1").text):
        assert "update refused (bad signature)" in text


def test_a_published_meter_replaces_the_configured_one_if_it_fits(
    meter_fleet, meter_bundle, new_gateway, tmp_path
):
    key, configured = SigningKey.generate(), meter_bundle("catboost")
    gain = bundle.read_manifest(configured, VirtualMeterManifest).fleet_gain
    gateway = new_gateway(
        *CHANNEL_SOURCES,
        meter={"model": str(configured), "scale_kw": 11},
        updates={"public_key": signed.public_key_text(key)},
    )
    every = read_csv(meter_fleet / "data.csv")
    gateway.replay(*as_messages([r for r in every if r["deviceId"] == every[0]["deviceId"]][:600]))

    def estimated(version, percent=100, **changes):
        folder, changes = tmp_path / f"meter-{version}", changes | {"device_gains": {}}
        changed(configured, folder, VirtualMeterManifest, name=f"m{version}", **changes)
        _, found = publishing.as_update(publishing.Offer(folder, percent, version, key))
        payload = signed.sign(msgspec.structs.replace(found, version=version), key)
        with gateway.database() as database:
            install_update(gateway.config, database, payload, T0)
        name = gateway.forecast()["basis"]["virtual_meter"]["model"]
        return name, sum(hour["estimated_kwh"] or 0 for hour in gateway.hours())

    name, kwh = estimated(1)
    assert (name, kwh > 10) == ("m1", True)
    assert estimated(2, fleet_gain=1.2 * gain) == ("m2", pytest.approx(1.2 * kwh, rel=0.01))
    for version, changes, reason in (
        (3, {"fleet_gain": 5 * gain}, "implausible"),
        (4, {"load_unit": "kW"}, "does_not_fit"),
        (5, {"channels": ["unheard_temp"]}, "does_not_fit"),
    ):
        with pytest.raises(UpdateRefusedError) as refused:
            estimated(version, **changes)
        assert refused.value.refusal.reason == reason
    assert estimated(6, percent=0)[0] == "m2"
    assert gateway.forecast()["model"] == "default-3"
