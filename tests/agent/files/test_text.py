import pytest

from heatcast.core.errors import InputFileError
from heatcast.files.table import open_table
from heatcast.files.text import read_text


def read(tmp_path, content):
    (tmp_path / "file.csv").write_bytes(content)
    return read_text(tmp_path / "file.csv", 2**20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("feeder", ["Trafo №4", "Łódź", "Süd", "Ã©", "T½°"])
def test_a_feeder_keeps_its_name(tmp_path, feeder, encoding):
    path = tmp_path / "capacities.csv"
    path.write_text(f"feeder,capacity_kw\n{feeder},100\n", encoding)
    assert list(open_table(path, ["feeder"]).cells("feeder")) == [(2, feeder)]


def test_big_endian_utf16_is_read(tmp_path):
    assert read(tmp_path, "\ufeffTrafo №4".encode("utf-16-be")) == "Trafo №4"


def test_what_is_not_utf8_is_windows_1252(tmp_path):
    assert read(tmp_path, b"S\xfcd;5 \x80;\xb0C") == "Süd;5 €;°C"


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_is_read_without_a_warning(tmp_path, caplog, content):
    assert read(tmp_path, content) == ""
    assert not caplog.records


@pytest.mark.parametrize("content", [b"a,b\n\x81\x8d,1\n", "a,b".encode("utf-32")])
def test_other_encodings_are_refused(tmp_path, content):
    with pytest.raises(InputFileError, match="is not text in UTF-8, UTF-16 or Windows-1252"):
        read(tmp_path, content)
