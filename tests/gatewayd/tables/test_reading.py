import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capture.errors import InputError
from gatewayd.log import log
from gatewayd.tables import delimited
from gatewayd.tables.files import open_tables
from gatewayd.tables.times import seconds_of
from tests.flows import content, flows, read, write_csv

COLUMNS = flows(120)


@pytest.fixture
def clean(tmp_path):
    return write_csv(tmp_path / "clean.csv", COLUMNS)


def each_line(edit):
    return lambda text: "".join(edit(line) + "\n" for line in text.splitlines())


def in_header(edit):
    return lambda text: edit(text[: text.index("\n")]) + text[text.index("\n") :]


SPELLINGS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas in one column": lambda text: re.sub(r"(?m)^(\d+)\.(\d+)", r'"\1,\2"', text),
    "full-width letters": lambda text: text.replace("Flood", "\uff26lood", 2),
    "tabs": lambda text: text.replace(",", "\t"),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "a title": lambda text: "Flows of 3 May, site 2\n\n" + text,
    "a padded title": lambda text: "Flows,,,,\n,,,,\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n", 9),
    "padded header": in_header(lambda header: " " + header.replace(",", " , ")),
    "snake case": in_header(lambda header: header.lower().replace(" ", "_")),
    "repeated headers": lambda text: text + text.upper().split("\n")[0] + "\n\ufeff" + text,
    "padded cells": each_line(lambda line: line.replace(",", ", ")),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padded and quoted": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda line: line + ","),
    "an index": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "thousands": lambda text: re.sub(r"(?m)^(\d+)(\d{3}\.\d+)", r'"\1,\2"', text),
    "capital categories": lambda text: text.replace("est", "EST", 20),
    "a label in other case": lambda text: text.replace("Port Scan", "port_scan", 2),
    **{
        f"missing as {word!r}": lambda text, word=word: text.replace("nan", word)
        for word in ("", "N/A", "-", "Infinity", "-inf", "1e99")
    },
}


@pytest.mark.parametrize("chunk_cells", [35, 1 << 19])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(clean, tmp_path, monkeypatch, spelling, chunk_cells):
    expected = content(read(clean))
    monkeypatch.setattr(delimited, "CHUNK_CELLS", chunk_cells)
    (tmp_path / "other.csv").write_bytes(SPELLINGS[spelling](clean.read_text()).encode())
    assert content(read(tmp_path / "other.csv")) == expected


def test_compressed_split_and_parquet_tables_read_the_same(clean, tmp_path):
    for module in (gzip, bz2, lzma):
        (tmp_path / module.__name__).write_bytes(module.compress(clean.read_bytes()))
    with zipfile.ZipFile(tmp_path / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(clean, "folder/flows.csv")
    pyarrow.parquet.write_table(pyarrow.table(COLUMNS), tmp_path / "parquet", row_group_size=50)
    (tmp_path / "folder").mkdir()
    write_csv(tmp_path / "folder/a.csv", {name: cells[:70] for name, cells in COLUMNS.items()})
    write_csv(tmp_path / "folder/b.csv", {name: cells[70:] for name, cells in reversed(COLUMNS.items())})
    for name in ("gzip", "bz2", "lzma", "zip", "parquet", "folder"):
        assert content(read(tmp_path / name)) == content(read(clean)), name


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[: text.index("\n")], "no labelled rows"),
        (lambda text: text[text.index("\n") + 1 :], ":1: the first row holds values"),
        (lambda text: text + "1,est,2\n", ":122: has 3 cells, but the header has 5"),
        (lambda text: text + "1,est,2,3,Flood,9\n", ":122: has 6 cells"),
        (lambda text: text + "12O,est,2,3,Flood\n", ":122: `12o` in column `Flow Packets` is not a number"),
        (lambda text: text + '1,"est,2,3,Flood\n', ":122: a quotation mark is never closed"),
        (lambda text: text + "9" * 200_000, "over the limit"),
        (lambda text: text.replace("Label", "Verdict"), "no label column; name the column with --label"),
        (lambda text: text.replace("State", "Class"), "could be labelled by `Class` or `Label`"),
        (lambda text: text.encode("utf-16").decode("latin-1"), "no table in UTF-8"),
        (lambda text: text.replace("nan", "none given"), "`none given` in column `Idle` is not a number"),
        (lambda text: "a;Label\n" + "1;x\n" * 300 + "1,234;y\n", ":302: `1,234` may have a decimal comma"),
        (lambda text: "a;Label\n1,234;x\n5,678;y\n", ":2: `1,234` may have a decimal comma"),
    ],
)
def test_a_bad_table_is_refused_with_the_place_and_cause(clean, edit, cause):
    clean.write_bytes(edit(clean.read_text()).encode("latin-1"))
    with pytest.raises(InputError, match=re.escape(cause)):
        read(clean)


def test_a_cut_archive_and_a_missing_column_are_refused(clean, tmp_path):
    (tmp_path / "cut.xz").write_bytes(lzma.compress(clean.read_bytes())[:-200])
    with pytest.raises(InputError, match=r"cut\.xz: cannot be read"):
        read(tmp_path / "cut.xz")
    other = write_csv(tmp_path / "other.csv", {name: cells for name, cells in COLUMNS.items() if name != "Idle"})
    for paths in ((clean, other), (other, clean)):
        with pytest.raises(InputError, match=r"other\.csv: has no column `Idle`"):
            read(*paths)
    with pytest.raises(InputError, match="no column `Mean Sise`, which --drop names; did you mean `Mean Size`"):
        read(clean, drop=("Mean Sise",))


@given(st.lists(st.tuples(*[st.text('ab1 ,;"\n', max_size=5)] * 2), min_size=1, max_size=8))
def test_any_text_in_quotes_comes_back(tmp_path, rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("number", "left", "right"), *((7, *row) for row in rows)])
    (tmp_path / "any.csv").write_text(text.getvalue() + "7,a,b\n" * 20)
    (chunk,) = open_tables([tmp_path / "any.csv"])[0].chunks(["number"], ["left", "right"])
    found = list(zip(chunk.texts["left"], chunk.texts["right"], strict=True))[:-20]
    assert [[cell.split() for cell in row] for row in found] == [[cell.split() for cell in row] for row in rows]


@given(st.lists(st.tuples(st.integers(0, 400), st.sampled_from(list(b'",;\n\r\0 -.e\xff9'))), max_size=6))
def test_a_damaged_table_is_read_or_refused(clean, tmp_path, changes):
    damaged = bytearray(clean.read_bytes()[:1000])
    for place, byte in changes:
        damaged[place] = byte
    (tmp_path / "damaged.csv").write_bytes(damaged)
    try:
        data = read(tmp_path / "damaged.csv")
    except InputError:
        return
    assert {len(column) for column in data.columns} == {len(data)}


@pytest.mark.parametrize(
    "texts",
    [
        ("2017-07-03 13:05:00", "2017-07-13T08:00:00Z"),
        ("03/07/2017 13:05", "13/07/2017 08:00"),
        ("7/3/2017 1:05 PM", "7/13/2017 8:00 AM"),
        ("3 Jul 2017 13:05", "2017/07/13 10:00 +0200"),
        ("20170703130500", "20170713080000"),
        ("2017-07-03 15:05 UTC+2", "2017-07-13 03:00 GMT-05:00"),
        ("1499087100", "1499932800000"),
    ],
)
def test_times_are_read_in_any_spelling(texts):
    assert seconds_of(np.array(texts, object), "here").tolist() == [1499087100, 1499932800]


def test_a_date_that_can_be_read_two_ways_is_refused():
    with pytest.raises(InputError, match="day or month may come first"):
        seconds_of(np.array(["03/07/2017", "04/06/2017"], object), "here")
    with pytest.raises(InputError, match="day or month may come first"):
        seconds_of(np.array(["03/07/2017"], object), "--cut", order_only=False)


def test_an_unknown_time_zone_is_not_taken_for_utc():
    with pytest.raises(InputError, match="is no time"):
        seconds_of(np.array(["2017-07-03 13:05 XYZT"], object), "here")


def test_a_date_and_a_time_of_day_are_joined_and_cics_afternoons_follow_its_mornings(tmp_path):
    columns = {"Date": ["14/02/2018", "13/02/2018", "13/02/2018"], "Time": ["08:30", "09:00", "02:00"], "Label": "aab"}
    for feature, order in (("size", [2, 1, 0]), ("Init Fwd Win Byts", [1, 2, 0])):
        data = read(write_csv(tmp_path / "a.csv", columns | {feature: [1, 2, 3]}), timed=True)
        assert data.rows["time"].argsort().tolist() == order


def test_the_usual_tools_addresses_are_left_out_and_a_second_label_is_named(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    columns = flows(300)
    leaks = {name: np.arange(300) for name in ("id.orig_h", "ip.src", "tcp.dstport", "saddr", "No.", "StartTime")}
    data = read(write_csv(tmp_path / "a.csv", columns | leaks | {"verdict": columns["Label"]}))
    assert data.notes["left_out"] == list(leaks)
    assert [record.args for record in caplog.records] == [("verdict",)]
