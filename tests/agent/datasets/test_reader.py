import numpy as np
import pytest

from heatcast.core.errors import InputFileError
from heatcast.datasets.reader import read_dataset

DEVICES = "device_id,latitude,longitude,timezone\n007,47.4,8.6,Europe/Zurich\n"
HEADER = "device_id,time,energy_kwh,outdoor_temp_c\n"


def read(folder, rows, devices=DEVICES):
    (folder / "devices.csv").write_text(devices)
    (folder / "readings.csv").write_text(HEADER + rows)
    return read_dataset(folder).devices[0]


def two_days(values):
    return f"007,2025-01-01,{values}\n007,2025-01-02,{values}\n"


def test_daily_rows_keep_gaps_and_clock_changes(tmp_path):
    times = ["03-28T23", "03-29T23", "03-30T22", "04-01T22"]
    device = read(tmp_path, "".join(f"007,2025-{time}:00:00Z,23,5\n" for time in reversed(times)))
    assert device.history.covered_h.tolist() == [24, 23, 24, 0, 24]
    assert device.history.daily_kwh == pytest.approx([23, 24, 23, np.nan, 23], nan_ok=True)
    assert np.isnan(device.history.peak_kw).all()


def test_quarter_hours_in_parts_with_a_repeat(tmp_path):
    (tmp_path / "readings").mkdir()
    (tmp_path / "devices.csv").write_text(
        "Device ID;Latitude;Longitude;Timezone;Pump type\n007;47,4;8,6;UTC;Air"
    )
    for part, minutes in enumerate([(0, 15, 30), (30, 45)]):
        rows = "".join(f"007,2025-01-01 00:{minute:02}:00,0.5,\n" for minute in minutes)
        (tmp_path / "readings" / f"{part}.csv").write_text(HEADER + rows)
    (device,) = read_dataset(tmp_path).devices
    assert (device.id, device.place.latitude, device.place.pump_type) == ("007", 47.4, "air")
    assert device.history.hourly_kw[0, 0] == 2


def test_the_resolution_may_change(tmp_path):
    minutes = [*range(0, 1440, 60), *range(1440, 2880, 15)]
    rows = "".join(f"007,{np.datetime64('2024-12-31T23:00') + m},1,5\n" for m in minutes)
    history = read(tmp_path, rows).history
    assert (list(history.covered_h), list(history.daily_kwh)) == ([24, 24], [24, 96])


@pytest.mark.parametrize(
    ("rows", "devices", "message"),
    [
        ("x,2025-01-01,1,1\n", DEVICES, "'x' has readings but is not in devices.csv"),
        (two_days("-1,1"), DEVICES, "are negative, but not as solar export is, first at 2025"),
        (two_days("1,999"), DEVICES, "cannot be °C"),
        (two_days("1,1") + two_days("2,1"), DEVICES, "two different readings"),
        ("007,2025-01-01,1,1\n", DEVICES.replace("47.4", "147"), "line 2: latitude: must be"),
        (two_days("15000,1"), DEVICES, "is it in Wh"),
        ("", DEVICES, "holds no readings"),
    ],
)
def test_bad_data_is_named(tmp_path, rows, devices, message):
    with pytest.raises(InputFileError, match=message):
        read(tmp_path, rows, devices)
