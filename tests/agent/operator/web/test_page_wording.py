"""What the page says: its figures, its commands and what a search finds."""

import html
import re
import shlex
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heatcast.operator.render.wording import balance
from heatcast.operator.web.app import create_app
from heatcast.operator.web.charts import number
from heatcast.operator.web.commands import command
from heatcast.operator.web.settings import PageSettings
from support.fleet import NOW_S, deliver, forecast, heatcast

watts = st.integers(0, 10**5)


@given(watts, watts, st.integers(-200, 200) | watts)
def test_the_figures_shown_add_up_and_agree_with_the_verdict(other_w, peak_w, headroom_w):
    feeder = SimpleNamespace(
        capacity_kw=(other_w + peak_w + headroom_w) / 1000,
        other_load_kw=other_w / 1000,
        peak_kw=peak_w / 1000,
        headroom_kw=headroom_w / 1000,
    )
    capacity, other, for_pumps, peak, headroom = (
        int(number(kw, 1).replace("\u2212", "-").replace(".", "")) for kw in balance(feeder)
    )
    assert capacity - other == for_pumps == peak + headroom
    assert (headroom < 0) == (headroom_w < 0)
    assert abs(100 * peak - peak_w) <= 200


def test_a_zero_has_no_sign():
    assert [number(-0.4), number(-0.04, 1), number(-0.6)] == ["0", "0.0", "\u22121"]


@pytest.mark.parametrize(
    ("db", "shown"),
    [
        ("/my data/it's.db", "/my data/it's.db"),
        ("postgresql://me:se:cret@db:5433/grid", "postgresql://me@db:5433/grid"),
        (
            "postgres://db/grid?password=secret&sslmode=require",
            "postgres://db/grid?sslmode=require",
        ),
        ("postgresql:///grid?%70assword=secret&sslpassword=secret", "postgresql:///grid"),
    ],
)
def test_a_command_has_the_database_but_never_its_password(db, shown):
    words = ["heatcast", "retire", "--db", shown, "--", "-a; $(b)"]
    assert shlex.split(command(db, "retire", "-a; $(b)")) == words


def test_the_commands_shown_retire_a_feeders_only_pump_and_bring_it_back(db):
    deliver(db, forecast("only", "Lone", at_s=NOW_S - 9 * 86400), forecast("other"))
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()
    for state in ("retired", "silent"):
        (shown,) = re.findall(r">(heatcast retire.*?)<", client.get("/pump/only").text)
        heatcast(*shlex.split(html.unescape(shown))[1:])
        assert client.get("/api/pumps/only").json["pump"]["state"] == state
        for link in re.findall(r'href="(/(?:feeder|pump).*?)"', client.get("/pump/only").text):
            assert client.get(html.unescape(link)).status_code == 200
        assert 'href="/pump/only"' in client.get("/feeder?name=lone").text


def test_search_puts_feeders_and_exact_matches_first_and_ignores_accents(tmp_path):
    deliver(
        db := str(tmp_path / "fleet.db"),
        *(forecast(id, "AF2") for id in ("a-f2", "f2-1", "f2")),
        *(forecast(f"p{n}", name) for n, name in enumerate(["F20", "F2", "Zürich Süd", "Łódź"])),
        forecast("lonely", at_s=NOW_S - 60, gateway_id="attic"),
        forecast("lonely", gateway_id="cellar-7"),
    )
    client = create_app(PageSettings(db), lambda: NOW_S).test_client()

    def found(text):
        page = client.get("/", query_string={"q": text}).text
        return re.findall(r'<tr>\s*<td class="name"><.*?>(.*?)<', page)

    assert found(" f2") == ["F2", "F20", "AF2", "f2", "f2-1", "a-f2"]
    assert found("zurich  sud") == found("ZÜRICH") == ["Zürich Süd"]
    assert found("lodz") == ["Łódź"]
    assert found("cellar") + found("attic") == ["cellar-7", "attic"]
    assert 'href="/pump/lonely"' in client.get("/?q=cellar").text
