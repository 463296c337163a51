import shutil
import time

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from nacl.signing import SigningKey

from heatcast.bundles import bundle, signed
from heatcast.core.errors import BundleError
from heatcast.core.updates import UpdateRefusedError
from heatcast.gateway.daemon.schedule import Schedule
from heatcast.gateway.issuing import comparing
from heatcast.gateway.issuing.trial import install_update
from heatcast.gateway.store import forecasts, installed
from heatcast_trainer.cli import commands
from heatcast_trainer.learners.graph import GraphBuilder
from support import ROOT, T0
from support.gateway import ENERGY, FORECAST_TOPIC

KEY = SigningKey.generate()
OUT = int(bundle.sha256(b"gw-1"), 16) % 100  # the widest stage that leaves the gateway out
IN = OUT + 1
DEFAULT = bundle.read_bundle(bundle.default_bundle_dir(), bundle.Manifest)


def update(version, graph=DEFAULT.graphs[bundle.GRAPH_FILE], key=KEY, percent=100, name=None):
    files = DEFAULT.manifest.files | {bundle.GRAPH_FILE: bundle.sha256(graph)}
    manifest = msgspec.structs.replace(
        DEFAULT.manifest, name=name or f"v{version}", files=files
    ).sealed()
    hourly_graph = DEFAULT.graphs[bundle.HOURLY_GRAPH_FILE]
    files = msgspec.json.encode(manifest), graph, hourly_graph
    return signed.sign(signed.Update(2 + (percent < 100), version, *files, percent=percent), key)


def constant_graph(change):
    graph, columns = GraphBuilder(), len(DEFAULT.manifest.features)
    rows = graph.as_float(graph.op("IsNaN", "features"))
    output = graph.op(
        "Gemm", rows, graph.floats(np.zeros((columns, 3))), graph.floats([change, 0.1, 0.1])
    )
    return graph.serialized(columns, output)


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway(
        ENERGY | {"interval": "1d"},
        top='gateway_id = "gw-1"',
        updates={"public_key": signed.public_key_text(KEY)},
    )
    gateway.replay(*((0, "e", {"ts": T0 - 86400 * n, "v": 45 - n / 4}) for n in range(150, 0, -1)))
    return gateway


def install(gateway, payload):
    with gateway.database() as database:
        install_update(gateway.config, database, payload, T0)
    return gateway.forecast()["model"]


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (update(6, key=SigningKey.generate()), "signature does not match"),
        (update(6)[:-1] + b"!", "signature does not match"),
        (b"short", "signature does not match"),
        (bytes(bundle.MAX_UPDATE_BYTES + 1), "over the limit"),
        (update(4), "version 4 is not above 5"),
        (update(5, name="another"), "version 5 is not above 5"),
        (update(6, b"not onnx"), "failed its trial: .* does not run"),
        (update(6, constant_graph(0.7)), "failed its trial: it misses past months"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_update_leaves_the_model_in_use(gateway, payload, message):
    assert install(gateway, update(5)) == install(gateway, update(5)) == "v5"
    with pytest.raises(BundleError, match=message):
        install(gateway, payload)
    assert gateway.forecast()["model"] == "v5"


def test_a_bundle_and_an_update_of_version_1_still_install_and_give_peaks(gateway):
    files = (
        ROOT / "tests/released/0.1.0/bundle" / name
        for name in (bundle.MANIFEST_FILE, bundle.GRAPH_FILE)
    )
    payload = signed.sign(signed.Update(1, 1, *(file.read_bytes() for file in files)), KEY)
    assert install(gateway, payload) == "default-1"
    assert max(gateway.forecast()["response"]["top_kw"]) > 1


def test_an_update_that_fails_in_use_is_rolled_back_for_good(gateway):
    assert [install(gateway, update(version)) for version in (1, 2, 3)] == ["v1", "v2", "v3"]
    assert not installed.bundle_dir(gateway.config, 1).exists()
    (installed.bundle_dir(gateway.config) / bundle.GRAPH_FILE).write_bytes(b"worn out")
    with gateway.database() as database:
        Schedule(gateway.config, database, time.time, lambda: None).issue_due()
        assert forecasts.last_forecast(database, "p1").model == "v2"
    with pytest.raises(BundleError, match=r"not above 3.* rolled back"):
        install(gateway, update(3))


def test_damage_to_all_updates_and_their_list_ends_at_the_shipped_model(gateway):
    for version in (1, 2):
        install(gateway, update(version))
    for file in installed.updates_dir(gateway.config).rglob("*.json"):
        file.write_bytes(b"\xff")
    with gateway.database() as database:
        Schedule(gateway.config, database, time.time, lambda: None).issue_due()
        assert forecasts.last_forecast(database, "p1").model == "default-3"
    assert install(gateway, update(3)) == "v3"


def test_a_stage_reaches_only_its_share_and_can_be_widened_and_withdrawn(gateway):
    assert install(gateway, update(1)) == "v1"
    assert install(gateway, update(2, percent=OUT)) == "v1"
    assert install(gateway, update(2, percent=IN)) == "v2"
    assert install(gateway, update(1)) == install(gateway, update(2, percent=OUT)) == "v2"
    assert install(gateway, update(3, percent=0)) == "v1"
    with pytest.raises(BundleError, match="not above 3"):
        install(gateway, update(2, percent=IN))
    assert install(gateway, update(4, percent=IN)) == "v4"
    assert install(gateway, update(5)) == install(gateway, update(4, percent=IN)) == "v5"


def test_an_update_for_all_that_arrives_after_a_newer_stage_waits_beneath_it(gateway):
    assert install(gateway, update(2, percent=IN)) == install(gateway, update(1)) == "v2"
    assert install(gateway, update(3, percent=OUT)) == "v1"


def test_a_staged_update_that_fails_in_use_gives_way_to_the_one_for_all(gateway):
    install(gateway, update(1))
    install(gateway, update(2, percent=IN))
    (installed.bundle_dir(gateway.config) / bundle.GRAPH_FILE).write_bytes(b"worn out")
    with gateway.database() as database:
        (schedule := Schedule(gateway.config, database, time.time, lambda: None)).issue_due()
        assert forecasts.last_forecast(database, "p1").model == "v1"
    assert [(p.reason, p.version) for p in schedule.updates.problems] == [("failed_in_use", 2)]


def test_a_rollback_is_taken_even_if_the_old_model_fits_worse(gateway):
    poor = constant_graph(0.7)
    for _ in range(2):  # The reason is still known when the retained message comes again.
        with pytest.raises(UpdateRefusedError) as refused:
            install(gateway, update(1, poor, name="old"))
        assert refused.value.refusal.reason == "less_accurate"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparing, "_WORSE_SHARE", 100)
        assert install(gateway, update(2, poor, name="old")) == "old"
    assert install(gateway, update(3)) == "v3"
    assert install(gateway, update(4, poor, name="old")) == "old"


def test_any_listed_key_will_do(gateway):
    new_key = SigningKey.generate()
    gateway.configure(updates={"public_key": list(map(signed.public_key_text, (KEY, new_key)))})
    assert [install(gateway, update(1)), install(gateway, update(2, key=new_key))] == ["v1", "v2"]


def test_from_the_trainer_over_mqtt_and_only_with_a_key(broker, new_gateway, tmp_path):
    def trainer(*words):
        return CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False).stdout

    folder = shutil.copytree(bundle.default_bundle_dir(), tmp_path / "bundle")
    renamed = msgspec.structs.replace(DEFAULT.manifest, name="retrained").sealed()
    (folder / bundle.MANIFEST_FILE).write_bytes(msgspec.json.encode(renamed))
    trusting = new_gateway(top=trainer("keygen", tmp_path / "key"), broker={"url": broker.url})
    keyless = new_gateway(pump={"id": "p2"}, broker={"url": broker.url}, forecast={"every": "2s"})
    assert (tmp_path / "key").stat().st_mode & 0o777 == 0o600
    trusting.start()
    keyless.start()
    assert broker.wait_for(FORECAST_TOPIC)["model"] == "default-3"
    assert "Published retrained" in trainer(
        "publish", folder, "--signing-key", tmp_path / "key", "--broker", broker.url
    )
    broker.wait_for(FORECAST_TOPIC, lambda found: found["model"] == "retrained")
    sequence = broker.wait_for("heatcast/v1/p2/forecast")["sequence"]
    assert (
        broker.wait_for("heatcast/v1/p2/forecast", lambda f: f["sequence"] > sequence)["model"]
        == "default-3"
    )
