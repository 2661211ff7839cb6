"""Tables as people save them, through the program."""

import codecs
import csv
import gzip
import io
import json
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from program import call

Table = list[list[str]]
HEADER = ["day", "weight", "town", "note", "Size"]
SWEEP = {"method": "grid", "metric": "val_accuracy", "parameters": {"width": 8, "lr": [0.01, 0.1], "epochs": 2}}


def make_rows() -> Table:
    """With a date, a number and a category that are sometimes missing, free text, and one row with no target."""
    draw = random.Random(0)
    rows = []
    for row in range(60):
        weight, town = draw.gauss(5, 2), draw.choice(["Zürich", "Évry, sud", "Cádiz", ""])
        day = f"2024-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}"
        size = "" if row == 7 else "großer" if weight > 5 else "small"
        rows.append([day, "" if row % 9 == 4 else f"{weight:.2f}", town, f'said "{row}"; twice', size])
    return rows


ROWS = make_rows()


def saved(rows: Table = ROWS, above: Table | None = None, encoding: str = "utf-8", **dialect: Any) -> bytes:
    text = io.StringIO()
    dialect.setdefault("lineterminator", "\n")
    csv.writer(text, **dialect).writerows(([HEADER] if above is None else above) + rows)
    return text.getvalue().encode(encoding)


def with_column(number: int, change: Callable[[str], str], rows: Table = ROWS) -> Table:
    return [[*row[:number], change(row[number]), *row[number + 1 :]] for row in rows]


def with_missing(word: str) -> Table:
    return [[cell or word for cell in row] for row in ROWS]


COMMAS = with_column(1, lambda number: number.replace(".", ","))
GERMAN = with_column(0, lambda day: ".".join(reversed(day.split("-"))), COMMAS)
# Each is the file, and what the `data` section must add.
FORMS: dict[str, tuple[bytes, dict[str, Any]]] = {
    "semicolons": (saved(delimiter=";"), {}),
    "tabs in UTF-16": (saved(delimiter="\t", encoding="utf-16", lineterminator="\r\n"), {"encoding": "UTF-16"}),
    "quoted decimal commas": (saved(COMMAS, quoting=csv.QUOTE_ALL), {}),
    "a German spreadsheet": (
        saved(GERMAN, delimiter=";", encoding="cp1252", lineterminator="\r\n"),
        {"encoding": "cp1252"},
    ),
    "American dates": (saved(with_column(0, lambda day: f"{int(day[5:7])}/{int(day[8:])}/{day[:4]}")), {}),
    "a byte-order mark, gzipped": (gzip.compress(codecs.BOM_UTF8 + saved()), {}),
    "no header": (saved(above=[]), {"target": 5}),
    "a title": (saved(above=[["Sizes, by town"], [], HEADER]), {}),
    "blank rows and columns": (
        saved([line for row in ROWS for line in (["", *row, ""], [""] * 7, [])], above=[["", *HEADER, ""]]),
        {},
    ),
    "a usual missing value": (saved(with_missing("N/A")), {}),
    "the user's missing value": (saved(with_missing("-999")), {"missing": -999}),
    "names in capitals": (saved(above=[[name.upper() for name in HEADER]]), {}),
}


def write_sweep(content: bytes, folder: Path = Path(), **data: Any) -> str:
    (folder / "table.csv").write_bytes(content)
    (folder / "sweep.yaml").write_text(json.dumps(SWEEP | {"data": {"path": "table.csv", "target": "Size"} | data}))
    return str(folder / "sweep.yaml")


def leaderboard_of(content: bytes, folder: Path = Path(), **data: Any) -> str:
    database = f"--db={folder / 'hfta-tune.db'}"
    call("run", write_sweep(content, folder, **data), "--device=cpu", database)
    return call("leaderboard", "--csv=-", database).stdout


@pytest.fixture(scope="module")
def clean_leaderboard(tmp_path_factory: pytest.TempPathFactory) -> str:
    return leaderboard_of(saved(), tmp_path_factory.mktemp("clean"))


@pytest.mark.parametrize("form", FORMS)
def test_a_table_saved_another_way_gives_the_same_leaderboard(form: str, clean_leaderboard: str) -> None:
    content, data = FORMS[form]
    assert leaderboard_of(content, **data) == clean_leaderboard


def test_one_changed_value_gives_another_leaderboard(clean_leaderboard: str) -> None:
    assert leaderboard_of(saved([[ROWS[0][0], "9.9", *ROWS[0][2:]], *ROWS[1:]])) != clean_leaderboard


def test_plan_gives_each_columns_decision_and_the_file_overrides_it() -> None:
    columns = json.loads(call("plan", write_sweep(saved()), "--json").stdout)["columns"]
    assert [(column["name"], column["use"], column["inputs"]) for column in columns] == [
        ("day", "date", 10),  # With its weekday and its time of year.
        ("weight", "number", 1),
        ("town", "category", 3),
        ("note", "ignore", 0),
        ("Size", "target", 0),
    ]
    lines = call("plan", write_sweep(saved(), columns={"note": "category", 1: "ignore"})).stdout.splitlines()
    assert lines[1].split()[1:3] == ["day", "ignore"] and lines[4].split()[1:4] == ["note", "category", "59"]


def test_a_sweep_from_before_dates_were_read_goes_on_with_them_as_text() -> None:
    before = leaderboard_of(saved(), dates="text")
    with closing(sqlite3.connect("hfta-tune.db", isolation_level=None)) as database:
        database.execute("UPDATE sweeps SET settings = json_remove(settings, '$.data.dates')")
    assert "nothing to train" in call("resume").stderr
    assert leaderboard_of(saved()) == before
    assert "data.dates" in call("run", write_sweep(saved(), dates="day_first"), status=2).stderr


def test_a_table_that_is_not_utf8_needs_its_encoding_once() -> None:
    Path("table.csv").write_bytes(saved(encoding="mac_roman"))
    Path("utf8.csv").write_bytes(saved())
    run = ["run", "table.csv", "--target=Size", "--device=cpu", "--set=run_cap=2", "--set=parameters.epochs=1"]
    refusal = call(*run, status=2).stderr
    assert "table.csv:2: this line is not text in utf-8" in refusal and "encoding" in refusal and "--set" in refusal
    assert "not a known encoding" in call(*run, "--set=data.encoding=mac os", status=2).stderr
    assert not Path("hfta-tune.db").exists()
    call(*run, "--set=data.encoding=macintosh")
    assert "nothing to train" in call("resume").stderr
    refusal = call("predict", "table.csv", status=2).stderr
    assert "table.csv:2: this line is not text in utf-8" in refusal and "encoding" in refusal
    predictions = call("predict", "table.csv", "--set=data.encoding=macintosh").stdout
    assert "großer" in predictions and predictions == call("predict", "utf8.csv").stdout
    Path("latin.csv").write_bytes(saved(encoding="latin1"))
    assert predictions == call("predict", "latin.csv", "--set=data.encoding=latin1").stdout
    assert "großer" in call("predict", "utf8.csv", "--refit").stdout  # It reads the sweep's own table too.
    Path("table.csv").write_bytes(saved())
    call(*run)  # With no key the file is UTF-8, so its classes are the stored ones.
    assert predictions == call("predict", "table.csv").stdout


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_sweep_that_was_stored_with_no_encoding_reads_its_table_as_before(encoding: str) -> None:
    before = leaderboard_of(saved(encoding=encoding), encoding=encoding)
    Path("utf8.csv").write_bytes(saved())
    predictions = call("predict", "utf8.csv").stdout
    with closing(sqlite3.connect("hfta-tune.db", isolation_level=None)) as database:
        database.execute("UPDATE sweeps SET settings = json_remove(settings, '$.data.encoding')")
    assert "nothing to train" in call("resume").stderr
    assert leaderboard_of(saved(encoding=encoding)) == before
    assert "großer" in predictions and call("predict", "utf8.csv").stdout == predictions
    assert "not text in utf-8" in call("predict", "table.csv", status=2).stderr
    assert call("predict", "table.csv", f"--set=data.encoding={encoding}").stdout == predictions


def test_reading_stops_at_the_row_that_passes_the_cap_on_memory() -> None:
    sweep = write_sweep(b"x,Size\n" + b"1,2\n3,4\n" * 250_000 + b"a row, that is never, reached\n")
    for words in [sweep], ["table.csv", "--target=Size"]:
        refusal = call("plan", *words, "--device=cpu", "--memory=1MiB", status=2).stderr
        assert "by this row the table takes more than" in refusal
