"""Which model and version each gateway runs."""

import json

from heatcast.core.message import health_topic
from heatcast.operator.web.app import create_app
from heatcast.operator.web.settings import PageSettings
from support.fleet import NOW_S, deliver, forecast, heatcast


def health(gateway_id, **fields):
    return health_topic(gateway_id), {"schema": 1, "gateway_id": gateway_id} | fields


def test_each_gateway_has_its_newest_forecasts_model_and_its_own_version(db, tmp_path):
    (tmp_path / "devices.csv").write_text("device_id,latitude,longitude,timezone\nm,47,8,UTC\n")
    heatcast("batch", tmp_path, "--db", db)
    deliver(
        db,
        forecast("a", gateway_id="gw-1", model="new"),
        forecast("b", gateway_id="gw-1", model="old", at_s=NOW_S - 86400),
        forecast("c", gateway_id="gw-2", model="new"),
        forecast("d", gateway_id="gw-3", model="=<b>\x1b"),
        forecast("gone", gateway_id="gw-4", model="oldest"),
        *(health(name, online=True, version="0.2.0") for name in ("gw-1", "gw-2")),
        health("gw-3", online=False),
    )
    heatcast("retire", "gone", "--db", db)
    found = json.loads(heatcast("report", "--db", db, "--models", "--json"))
    shipped = forecast("a")["model"]
    assert [list(each.values()) for each in found["in_use"]] == [
        ["new", "0.2.0", 2, 3],
        ["=<b>\x1b", None, 1, 1],
        [shipped, None, 0, 1],
    ]
    assert [list(each.values())[:4] for each in found["gateways"]] == [
        ["gw-3", "=<b>\x1b", None, 1],
        ["gw-1", "new", "0.2.0", 2],
        ["gw-2", "new", "0.2.0", 1],
    ]

    table = heatcast("report", "--db", db, "--models")
    assert ["gw-3", r"=<b>\x1b", "unknown", "1"] in [row.split()[:4] for row in table.splitlines()]
    assert "gw-3,'=<b>" in heatcast("report", "--db", db, "--models", "--csv")
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()
    assert client.get("/api/models").json == found
    page = client.get("/models").text
    assert page.count("=&lt;b&gt;") == 2
    assert "(meter data)" in page
