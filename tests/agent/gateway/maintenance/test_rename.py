import json

import pytest
from pytest import approx  # noqa: PT013

from heatcast.gateway.store import forecasts, identity, renames
from support.gateway import COUNTER, PUMP, toml_section
from support.maintenance import RELEASED, as_released, counting, dump, edit_id, exported


def ids(gateway):
    with gateway.database() as database:
        return [of(database, gateway.config) for of in (identity.gateway_id, identity.session_id)]


def replay(gateway, messages):
    """`Gateway.replay` goes on to export p1."""
    gateway.hours = list
    gateway.replay(*messages)


@pytest.fixture
def gateway(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*counting(0, 90))
    return gateway


@pytest.mark.parametrize("order", ["rename look edit", "edit rename", "edit look rename rename"])
def test_history_state_and_gateway_id_are_kept(gateway, order):
    before = exported(gateway), ids(gateway)
    steps = {
        "rename": lambda: gateway.cli("rename", "p1", "house"),
        "edit": lambda: edit_id(gateway, "p1", "house"),
        "look": lambda: gateway.cli("status", exit_code=2),
    }
    for step in order.split():
        steps[step]()
    assert (exported(gateway), ids(gateway)) == before
    assert "matches no pump" not in gateway.cli("status", exit_code=2)
    replay(gateway, counting(100, 120))  # the counter bridges the pause
    assert [row["energy_kwh"] for row in exported(gateway)] == ["1.2", "1.2"]


def test_an_edit_that_is_undone_leaves_the_gateway_its_id(gateway):
    before = ids(gateway)
    edit_id(gateway, "p1", "house")
    assert ids(gateway) != before
    edit_id(gateway, "house", "p1")
    assert ids(gateway) == before


def test_what_was_recorded_under_the_new_id_is_joined(gateway):
    gateway_id, _ = ids(gateway)
    edit_id(gateway, "p1", "house")
    interim_id, session_id = ids(gateway)
    replay(gateway, counting(95, 150))
    gateway.cli("rename", "p1", "house")
    assert interim_id != gateway_id
    assert ids(gateway) == [gateway_id, session_id]
    replay(gateway, counting(160, 180))
    assert [float(row["energy_kwh"]) for row in exported(gateway)] == approx([1.2, 1.1, 1.2])


def test_seconds_that_both_ids_have_count_once(gateway):
    edit_id(gateway, "p1", "house")
    replay(gateway, counting(80, 120))
    gateway.cli("rename", "p1", "house")
    assert [(row["energy_kwh"], row["coverage"]) for row in exported(gateway)] == [("1.2", "1")] * 2


def test_two_pumps_are_not_joined(new_gateway):
    gateway = new_gateway(COUNTER)
    gateway.replay(*counting(0, 240, 10))
    edit_id(gateway, "p1", "house")
    replay(gateway, [(time_s, topic, 2 * kwh) for time_s, topic, kwh in counting(0, 240, 10)])
    before = dump(gateway)
    assert "different energy in 4 hours" in gateway.cli("rename", "p1", "house", exit_code=1)
    assert dump(gateway) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("p1", "a/b", "an id is 1 to 64"),
        ("p1", "p1", "the same"),
        ("p1", "p2", "two pumps"),
        ("p9", "p1", "there is no pump 'p9'; the database has p1"),
    ],
)
def test_bad_ids_change_nothing(gateway, old, new, cause):
    gateway.configure(COUNTER, top=toml_section("[[pump]]", PUMP | {"id": "p2"}))
    before = dump(gateway)
    assert cause in gateway.cli("rename", old, new, exit_code=1)
    assert dump(gateway) == before


def test_check_and_status_name_the_cure(gateway):
    edit_id(gateway, "p1", "house")
    assert "neither p1 nor hose" in gateway.cli("rename", "p1", "hose", exit_code=1)
    assert "`heatcast rename p1 house`" in gateway.cli("check", "--seconds", 1, exit_code=1)
    problems = json.loads(gateway.cli("status", "--json", exit_code=2))["problems"]
    (text,) = (each["text"] for each in problems if each["code"] == "orphaned_history")
    assert "`heatcast rename p1 house`" in text
    gateway.cli("rename", "p1", "house")
    gateway.cli("rename", "house", "home")
    assert 'change id = "house" to "home"' in gateway.cli("status", exit_code=2)


def test_no_more_renames_wait_than_the_operator_can_be_told_of(gateway, monkeypatch):
    monkeypatch.setattr(renames, "MAX_ANNOUNCED", 1)
    gateway.cli("rename", "p1", "house")
    assert "let the daemon connect" in gateway.cli("rename", "house", "p1", exit_code=1)


@pytest.mark.parametrize("stored_id", [None, b'["0badc0de", ["house", "shed"]]'])
def test_the_releases_state_is_renamed_even_if_it_took_a_new_id(new_gateway, stored_id):
    gateway = as_released(new_gateway())
    edit_id(gateway, "p1", "house")
    edit_id(gateway, "p2", "shed")
    with gateway.database() as database:
        if stored_id:
            database.query("REPLACE INTO setting VALUES ('gateway', ?)", stored_id)
    gateway.cli("rename", "p1", "house")
    gateway.cli("rename", "p2", "shed")
    assert gateway.cli("export", "--pump", "house") == (RELEASED / "p1.csv").read_text()
    assert gateway.cli("export", "--pump", "shed") == (RELEASED / "p2.csv").read_text()
    assert ids(gateway)[0] == "gw-3d8d59da"
    with gateway.database() as database:
        assert forecasts.next_sequence(database, "house") == 2
        assert forecasts.first_of_month(database, "house", "2026-01").energy_kwh.mean == 1575.44
        assert forecasts.outbox_size(database) == 0
