"""The manual's links lead somewhere, and its commands work."""

import json
import re
import shlex
import time
from datetime import UTC, datetime
from itertools import groupby
from urllib.parse import unquote

import click
import pandas as pd
import pytest
from click.testing import CliRunner

from heatcast.cli.main import main
from heatcast_trainer.cli import commands
from support import ROOT
from support.pumps import write_simulated_fleet

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PROGRAMS = {"heatcast": main, "heatcast-trainer": commands}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def each_of(*pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    found = set()
    for title in re.findall(r"^#+ (.+)$", FENCED.sub("", text_of(page)), re.M):
        slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
        numbered = (f"{slug}-{number}" for number in range(1, len(found) + 1))
        found.add(next(name for name in (slug, *numbered) if name not in found))
    return found


def shell_commands(text):
    """Yield the words of each command in the shell examples, without sudo."""
    for language, code in FENCED.findall(text):
        lines = code.replace("\\\n", " ").splitlines()
        if language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        elif language != "sh":
            continue
        for line in lines:
            words = shlex.split(line, comments=True)
            for is_operator, part in groupby(words, {"&&", "|", ">"}.__contains__):
                if not is_operator:
                    yield [word for word in part if word != "sudo"]


def readme_commands(heading):
    """Return the words of heatcast's own commands in one section of the README."""
    section = text_of(README).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [words for words in shell_commands(section) if words[0] in PROGRAMS]


def parse(command, arguments):
    """Raise click's error for an unknown command or option. No file is opened."""
    context = click.Context(command)
    if isinstance(command, click.Group):
        _, subcommand, rest = command.resolve_command(context, arguments)
        return parse(subcommand, rest)
    _, extra, _ = command.make_parser(context).parse_args(list(arguments))
    if extra:
        raise click.UsageError(f"too many arguments: {extra}")
    return None


def run(words, *more, exit_codes=(0,)):
    arguments = [*words[1:], *map(str, more)]
    result = CliRunner().invoke(PROGRAMS[words[0]], arguments, catch_exceptions=False)
    assert result.exit_code in exit_codes, f"{shlex.join(words)}\n{result.output}"
    return result.stdout


@each_of(README, ROOT / "CHANGELOG.md", *MANUAL)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", text_of(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_manual_is_short():
    assert 0 < sum(len(text_of(page).split()) for page in MANUAL) <= 36_000


@each_of(README, *MANUAL)
def test_commands_and_their_options_exist(page):
    targets = re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), re.M)
    assert set(re.findall(r"`make ([\w-]+)", text_of(page))) <= set(targets)
    for program, *arguments in shell_commands(text_of(page)):
        if program == "make":
            assert arguments[0] in targets
        elif program in PROGRAMS:
            parse(PROGRAMS[program], arguments)


@pytest.mark.parametrize("line", ["heatcast reprot", "heatcast report --wek", "heatcast run now"])
def test_a_wrong_command_would_be_noticed(line):
    (_, (_, *arguments)) = shell_commands(f"```sh\ncd x && sudo {line}  # why\n```")
    with pytest.raises(click.UsageError):
        parse(main, arguments)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The reader's working folder."""
    for name in ("HEATCAST_CONFIG", "HEATCAST_STATE_DIR", "HEATCAST_DB", "HEATCAST_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_readme_sets_up_a_gateway(folder, broker, spawn):
    init, check, load, daemon = readme_commands("A real pump, in ten minutes")
    broker.publish("tele/meter/SENSOR", {"ENERGY": {"Total": 900, "Power": 1000}}, retain=True)
    first_s = time.time() // 3600 * 3600 - 30 * 86400
    rows = (
        f"{datetime.fromtimestamp(first_s + 3600 * hour, UTC).isoformat()},{hour},{hour % 7}\n"
        for hour in range(29 * 24)
    )
    (folder / "meter.csv").write_text("Time,Total,Outside\n" + "".join(rows))

    init[init.index("--broker") + 1] = broker.url
    place = ["--latitude", 52.2, "--longitude", 21.0, "--timezone", "Europe/Warsaw"]
    assert "Using Tasmota" in run(init, "--id", "house-7", *place, "--seconds", 1)
    assert "All is well" in run(check, "--seconds", 1)
    run(load)
    spawn(*daemon[1:])
    assert broker.wait_for("heatcast/v1/house-7/forecast")["history_days"] > 14


def test_the_readme_ranks_feeders(folder, sky, one_process):
    load, batch, report, weather, *_servers = readme_commands("For the grid operator")
    devices = write_simulated_fleet(folder / "meters", devices=2, days=60) / "devices.csv"
    header, first, second = devices.read_text().splitlines()
    devices.write_text(f"{header},feeder\n{first},T1\n{second},T2\n")
    (folder / "capacities.csv").write_text("feeder,capacity_kw\nT1,100\nT2,1\n")
    readings = pd.read_parquet(folder / "meters/readings.parquet")
    (folder / "meters/readings.parquet").unlink()
    readings["time"] = readings["time"].dt.tz_convert("Europe/Zurich").dt.tz_localize(None)
    readings.rename(columns={"device_id": "Meter", "energy_kwh": "kWh"}).to_csv(
        "export.csv", index=False
    )

    run(load)
    assert "Without readings" not in run(batch)
    assert re.findall(r"^T\d", run(report), re.M) == ["T2", "T1"]
    run(weather, "--url", sky.url)
    feeders = json.loads(run(report, "--json"))["feeders"]
    assert [(each["verdict"], each["week_rests_on"]) for each in feeders] == [
        ("over", "outlook"),
        ("ok", "outlook"),
    ]


def test_the_readme_trains_and_compares_a_model(folder, one_process):
    train, backtest = readme_commands("For the analyst")
    write_simulated_fleet(folder / "meters", devices=4, days=150)
    write_simulated_fleet(folder / "other-meters", devices=12, days=70, prefix="other")

    run(train)
    assert "Verdict: my-model is " in run(backtest, exit_codes=(0, 3, 4))
    assert (folder / "results/report.html").is_file()
