import gzip
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from heatcast.core.errors import InputFileError
from heatcast.tables.base.text import read_bytes, read_text, text_chunks
from heatcast.tables.formats import csv_file
from heatcast.tables.formats.opening import open_table


def read(tmp_path, content, *encoding):
    (tmp_path / "file.csv").write_bytes(content)
    return read_text(tmp_path / "file.csv", 2**20, *encoding)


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
    with pytest.raises(InputFileError, match=r"marked UTF-16 or windows-1252.*--encoding"):
        read(tmp_path, content)


def test_another_encoding_can_be_named_and_utf8_stays_utf8(tmp_path):
    assert read(tmp_path, "Łódź".encode("windows-1250"), "windows-1250") == "Łódź"
    assert read(tmp_path, "Łódź".encode(), "windows-1250") == "Łódź"
    assert read(tmp_path, b"\xa3") == "£"


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufeff"), min_size=1)
)
@example('<meta charset="windows-1252">\u22121.5')
def test_valid_utf8_is_never_read_as_anything_else(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    assert read(folder, text.encode()) == text
    assert "".join(text_chunks(folder / "file.csv", 3)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252", "utf-16", "utf-8-sig"])
def test_chunks_are_decoded_by_a_letter_far_down(tmp_path, encoding):
    text = "a,1\n" * 100 + "Süd,2\n"
    (tmp_path / "file.csv").write_text(text, encoding)
    assert "".join(text_chunks(tmp_path / "file.csv", 25)) == text


def test_a_small_packed_file_takes_little_memory(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    tracemalloc.start()
    try:
        assert read_bytes(tmp_path / "t.csv.gz", 2**30) == b"a,b\n1,2\n"
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("a" * 2**21)
    with pytest.raises(InputFileError, match="a line of over 1 MiB"):
        list(text_chunks(tmp_path / "t.csv", 100))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("top", ["", "\n", "Zählpunkt\n", "Счётчик\n"])
def test_wide_letters_without_a_mark_need_their_encoding_named(tmp_path, top, encoding, streamed):
    path = tmp_path / "t.csv"
    path.write_text(f"{top}feeder,kw\nT1,4\n", encoding)
    with pytest.raises(InputFileError, match="--encoding, such as utf-16-le"):
        open_table(path, ["feeder"], streamed=streamed)
    table = open_table(path, ["feeder"], streamed=streamed, encoding=encoding)
    assert [text for _, text in table.cells("kw")] == ["4"]


def test_the_nulls_of_a_loggers_power_cut_are_no_other_encoding(tmp_path):
    assert read(tmp_path, b"a,b\n1,2\n\0\0\0\n3,4\n").endswith("3,4\n")


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
@pytest.mark.parametrize("before", [2**20 - 1, 2**20, 2**21 - 1])
def test_the_first_letter_beyond_ascii_may_lie_between_two_reads(tmp_path, encoding, before):
    text = "\n" * before + "ä\n"
    (tmp_path / "t.csv").write_text(text, encoding)
    assert "".join(text_chunks(tmp_path / "t.csv", 2**18)) == text


@pytest.mark.parametrize("first", ["T1", "Süd"])
def test_a_packed_file_is_unpacked_no_further_than_the_limit(tmp_path, monkeypatch, first):
    monkeypatch.setattr(csv_file, "MAX_STREAMED_BYTES", 2**22)
    start, more = f"feeder,kw\n{first},4\n".encode(), gzip.compress(b"T,1\n" * 2**18)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(start) + 8 * more + b"never reached")
    with pytest.raises(InputFileError, match="over the limit of 4 MiB"):
        open_table(tmp_path / "t.csv.gz", ["feeder"], streamed=True)
