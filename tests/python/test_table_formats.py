"""Parquet, xlsx and DataFrames, in and out."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from program import call
from table_cases import HOUSE, house, run, write_table

import hfta

SHORT = {"run_cap": 2, "epochs": 3, "data.folds": 1, "ensemble.size": 2}


@pytest.fixture
def houses():
    write_table(HOUSE, house, 100)
    return pandas.read_csv("table.csv", parse_dates=["sold"])


def leaderboard(table, **settings):
    return hfta.tune_table(table, "price", settings=SHORT | settings, device="cpu", replace=True).leaderboard


def test_every_form_of_a_table_gives_one_leaderboard(houses):
    houses.astype({"colour": "category", "distance": "float32"}).to_parquet("table.parquet")
    houses.set_index(houses.index[::-1].to_numpy()).to_parquet("indexed.parquet")
    houses.to_excel("table.xlsx", index=False, startrow=2, startcol=1)
    wanted = leaderboard("table.csv")
    for form in "table.parquet", "indexed.parquet", "table.xlsx", houses:
        assert leaderboard(form) == wanted
    assert leaderboard(houses.assign(area=houses["area"][::-1].to_numpy())) != wanted


def test_a_workbook_of_several_sheets_needs_one_named(houses):
    with pandas.ExcelWriter("book.xlsx") as book:
        houses.describe().to_excel(book, sheet_name="Summary")
        houses.to_excel(book, sheet_name="Rows", index=False)
    assert (
        "Set `sheet` under `data` to one of: 'Summary', 'Rows'"
        in call("plan", "book.xlsx", "--target=price", status=2).stderr
    )
    assert "100 rows" in call("plan", "book.xlsx", "--target=price", "--set=data.sheet=Rows").stderr


@pytest.mark.parametrize(
    "name, save, words",
    [
        ("t.json", lambda table, name: table.to_json(name, orient="records", date_format="iso"), "JSON"),
        ("t.jsonl", lambda table, name: table.to_json(name, orient="records", lines=True, date_format="iso"), "JSON"),
        ("t.feather", pandas.DataFrame.to_feather, "Feather"),
        ("t.pkl", pandas.DataFrame.to_pickle, "pickle"),
        ("t.html", pandas.DataFrame.to_html, "HTML"),
        (
            "t.parquet",
            lambda table, name: Path(name).write_bytes(table.to_parquet()[:-99]),
            "cannot read it as .parquet",
        ),
        (
            "t.parquet",
            lambda table, name: table.assign(tags=[[1]] * 100).to_parquet(name),
            "the column 'tags' holds list",
        ),
    ],
)
def test_a_refusal_names_the_format(houses, name, save, words):
    save(houses, name)
    assert words in call("plan", name, "--target=price", status=2).stderr


def test_predictions_follow_their_files_extension(houses):
    houses.assign(note="=1+1").to_csv("new.csv", index=False)
    run("--set=epochs=3", target="price")
    readers = {
        "csv": pandas.read_csv,
        "tsv": pandas.read_table,
        "json": pandas.read_json,
        "jsonl": lambda name: pandas.read_json(name, lines=True),
        "parquet": pandas.read_parquet,
        "xlsx": pandas.read_excel,
    }
    for kind, read in readers.items():
        call("predict", "new.csv", "--keep=note", f"--output=out.{kind}")
        table = read(f"out.{kind}")
        assert list(table.columns) == ["line", "note", "prediction"]
        assert table["prediction"].to_list() == pytest.approx(pandas.read_csv("out.csv")["prediction"].to_list())
    assert openpyxl.load_workbook("out.xlsx").active["B2"].data_type == "s"
    assert "cannot be written as .feather" in call("predict", "new.csv", "--output=out.feather", status=2).stderr


def test_a_dataframe_is_tuned_and_predicted_row_for_row(houses, capsys):
    houses = houses.assign(dear=houses.pop("price") > 140_000, zone=pandas.Categorical(houses["id"] % 3))
    result = hfta.tune_table(houses, "dear", settings=SHORT | {"epochs": 30}, device="cpu", workers=1)
    model = result.model
    assert "Ensemble" in repr(result) and model.classes == [False, True]
    assert '"zone" (3)' in capsys.readouterr().err
    assert (model.predict(houses) == houses["dear"]).mean() == model.evaluate(houses)["accuracy"] > 0.9

    new = houses.drop(columns="dear").iloc[::-1, ::-1].reindex([5, 1000, 3])
    shares = model.predict_proba(new)
    assert np.allclose(shares[[0, 2]], model.predict_proba(houses)[[5, 3]]) and np.isclose(shares[1].sum(), 1)
    model.save("model.safetensors")
    for again in hfta.load("model.safetensors"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(again.predict_proba(new), shares)
    with pytest.raises(ValueError, match='^DataFrame:.*no column "area"'):
        model.predict(new.drop(columns="area"))
    assert "nothing to train" in call("resume").stderr


@pytest.mark.parametrize(
    "result, missing", [(None, None), ("><f>A8*2</f><v>14</v>", 1), (' t="str"><f>""</f><v></v>', 2)]
)
def test_a_formula_is_its_saved_result_and_is_refused_without_one(result, missing):
    workbook = openpyxl.Workbook()
    for row in [["a", "b", "y"], *([row % 7 + 0.5, row % 5 + 0.25, row * 1.5] for row in range(40))]:
        workbook.active.append(row)
    workbook.active["B8"], workbook.active["B9"] = "=A8*2", None
    workbook.active["B9"].number_format = "0.00"  # A blank that is stored.
    workbook.save("written.xlsx")
    if result is None:
        assert "cell B8 has a formula with no saved" in call("plan", "written.xlsx", "--target=y", status=2).stderr
        return
    with zipfile.ZipFile("written.xlsx") as written, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in written.namelist():
            saved.writestr(name, re.sub('<c r="B8".*?</c>', f'<c r="B8"{result}</c>', written.read(name).decode()))
    columns = json.loads(call("plan", "saved.xlsx", "--target=y", "--json").stdout)["columns"]
    assert columns[1]["missing"] == missing
