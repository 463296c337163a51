import pytest

from heatcast.tables.base.names import stated_unit
from heatcast.tables.formats.opening import open_table


def names(tmp_path, text, streamed=False):
    (tmp_path / "t.csv").write_text(text)
    table = open_table(tmp_path / "t.csv", ["feeder", "kw"], streamed=streamed)
    return [name for _, name in table.cells("feeder")]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_row_that_starts_with_a_hash_is_data_unless_it_reads_as_a_comment(tmp_path, streamed):
    rows = "#12 Mill Rd,1\n# 7 High St,2\n#North,3\n# T5,100\n#a remark\n#a remark,\n## x,1\nT1,4\n"
    found = names(tmp_path, f"feeder,kw\n{rows}", streamed)
    assert found == ["#12 Mill Rd", "# 7 High St", "#North", "T1"]


@pytest.mark.parametrize(
    "top", ["# feeder,kw", "# Columns: id, feeder, kw\nfeeder,kw", "Feeder,kW,12\nfeeder,kw"]
)
def test_the_header_is_told_from_what_mentions_its_names(tmp_path, top):
    assert names(tmp_path, f"{top}\nT1,4\n") == ["T1"]


@pytest.mark.parametrize(
    ("title", "signal", "unit"),
    [
        ("Active energy Wh (C)", "energy", "Wh"),
        ("Usage(Real energy in kilowatt-hours)", "counter", "kWh"),
        ("kWh_heat_pump", "energy", "kWh"),
        ("Last [kWh/h]", "power", "kW"),
        ("Last [kWh/h]", "energy", None),
        ("Energy K Wh", "energy", "kWh"),
        ("Energy (kilo watt hours)", "energy", "kWh"),
        ("P (W)", "power", "W"),
        ("Phase W", "power", None),
        ("Whole house", "energy", None),
        ("Outside ℉", "outdoor_temp", "F"),
        ("Temp degF", "outdoor_temp", "F"),
        ("Sensor F", "outdoor_temp", None),
        ("TG (0,1 ºC)", "flow_temp", "0.1C"),
    ],
)
def test_the_unit_in_a_name(title, signal, unit):
    assert stated_unit(title, signal) == unit
