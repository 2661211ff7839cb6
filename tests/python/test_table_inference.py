"""What the default sweep concludes from a table's values, and what it asks about."""

import math
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from program import call
from table_cases import HOUSE, day, house, plan, predictions, run, write_table


def test_rows_in_date_order_are_scored_on_the_latest():
    write_table("date,x,y", lambda draw, row: [day(row), draw.random(), draw.gauss(0, 1) + 100 * (row >= 270)])
    test, said = run()
    assert "scored on the latest rows" in said and "split: random" in said
    assert test["test_rmse"] > 70  # No training row comes after the jump.
    assert run("--set=data.split=random", "--set=name=random")[0]["test_rmse"] < 30


@pytest.mark.parametrize(
    "date_of, is_in_order",
    [
        (lambda draw, row: day(-row), True),
        (lambda draw, row: day(row // 5), True),
        (lambda draw, row: day(row % 60), True),  # One run for each shop.
        (lambda draw, row: day(draw.randrange(300)), False),
        (lambda draw, row: day(row // 100), False),
    ],
)
def test_time_order_is_found_in_its_usual_forms(date_of, is_in_order):
    write_table("date,x,y", lambda draw, row: [date_of(draw, row), draw.random(), draw.random()])
    assert ('in the order of "date"' in plan()[1]) == is_in_order


def test_an_identifier_is_left_out_for_its_values():
    write_table("Kunde,x,y", lambda draw, row: [10_000 + 7 * row + draw.randrange(5), draw.random(), row // 150])
    test, said = run()
    assert 'left out column "Kunde"' in said and test["test_accuracy"] < 0.7
    assert "the winner is no better than always giving the most common class" in said
    assert plan("--set=data.columns.Kunde=number")[0]["Kunde"]["use"] == "number"


@pytest.mark.parametrize(
    "value_of, use",
    [
        (lambda draw, row: row * 7 % 300, "ignore"),
        (lambda draw, row: 10**9 + 10**6 * row + draw.randrange(10**6), "ignore"),
        (lambda draw, row: draw.randrange(10**7), "number"),  # An income, different in each row by chance.
        (lambda draw, row: 500 + row**3, "number"),  # A table that is sorted by population.
    ],
)
def test_unique_amounts_are_not_identifiers(value_of, use):
    write_table("a,x,y", lambda draw, row: [value_of(draw, row), draw.random(), draw.random()])
    assert plan()[0]["a"]["use"] == use


def test_columns_that_give_the_target_away_are_named():
    def customer(draw, row):
        left = draw.random() < 0.3
        return [draw.gauss(left, 1), day(draw.randrange(99)) if left else "", left * draw.uniform(5, 90), int(left)]

    write_table("x,cancelled,refund,y", customer)
    assert 'follows almost exactly from column "cancelled", column "refund".' in plan()[1]
    assert "warning" not in plan("--set=data.columns={cancelled: ignore, refund: ignore}")[1]
    write_table("a,x,b,y", lambda draw, row: [a := draw.randrange(99), draw.random(), b := draw.randrange(99), a + b])
    assert 'from column "a" with column "b".' in plan()[1]


def test_spellings_of_a_truth_are_two_classes():
    words = ["No", "FALSE", "0", "N"], ["yes", "TRUE", "1", "Y"]
    write_table("x,y", lambda draw, row: [x := draw.gauss(0, 1), draw.choice(words[x > 0])])
    test, said = run()
    assert "into 2 classes" in said and test["test_accuracy"] > 0.9
    assert (
        float(re.search(r"On the 300 rows with a known target: accuracy ([\d.]+),", predictions("table.csv")[1])[1])
        > 0.9
    )


def test_letters_that_may_be_codes_stay_apart():
    write_table("colour,y", lambda draw, row: [draw.choice("nyf"), draw.random()])
    assert plan()[0]["colour"]["inputs"] == 3


def test_letter_case_and_stray_spaces_make_no_category():
    words = ["female", "Female", "female "], ["male", "Male", " male "]
    write_table("x,sex,y", lambda draw, row: [draw.random(), draw.choice(words[row % 2]), row % 2])
    assert plan()[0]["sex"]["inputs"] == 2
    assert plan("--set=data.infer={spellings: false}")[0]["sex"]["inputs"] == 4
    run()
    Path("new.csv").write_text("x,sex\n0.5,male\n0.5,mAle\n0.5,FEMALE\n")
    rows, said = predictions("new.csv")
    assert [row["prediction"] for row in rows] == ["1", "1", "0"] and "does not know" not in said


def test_only_a_likely_slip_gets_a_note():
    rare = {0: ["RRAe", "Gravel"], 1: ["Type2", "Asphalt"], 2: ["Po", "Asphalt"]}
    write_table("a,b,y", lambda draw, row: [*rare.get(row, [draw.choice(["RRAn", "Type1"]), "Asphalt"]), draw.random()])
    assert "count as different" not in plan()[1]
    rare[1][1] = "Ashpalt"
    write_table("a,b,y", lambda draw, row: [*rare.get(row, ["RRAn", "Asphalt"]), draw.random()])
    assert 'table.csv:3: "Ashpalt" (1 row) and "Asphalt" (298 rows)' in plan()[1]


def test_a_key_makes_na_a_class():
    write_table("x,y", lambda draw, row: [draw.random(), ["EU", "APAC", "NA"][row % 3]])
    assert 'left out 100 rows with no target, such as this one with "NA"' in (said := plan()[1])
    assert 'set `not_missing: ["NA"]`' in said
    said = plan("--set=data.not_missing=[NA]")[1]
    assert "300 rows" in said and "into 3 classes" in said


def test_a_sentinel_is_missing_in_training_and_in_new_rows():
    def row_of(draw, row):
        ratio = draw.random()
        return [-999 if row % 10 == 0 else ratio, draw.random(), 10 * ratio + draw.gauss(0, 0.1)]

    write_table("ratio,x,y", row_of)
    test, said = run()
    assert '-999 in column "ratio" means no value (30 rows)' in said and test["test_rmse"] < 1.5
    Path("new.csv").write_text("ratio,x\n-999,0.5\n,0.5\n")
    rows, said = predictions("new.csv")
    assert rows[0]["prediction"] == rows[1]["prediction"] and "far outside" not in said


@pytest.mark.parametrize(
    "nines, least, most, missing", [(999, 0, 20, 30), (-99, 0, 5000, 30), (99, 0, 100, 0), (-99, -200, 0, 0)]
)
def test_nines_are_missing_only_far_from_the_rest(nines, least, most, missing):
    write_table("a,y", lambda draw, row: [draw.uniform(least, most) if row % 10 else nines, draw.random()])
    assert plan()[0]["a"]["missing"] == missing


def test_a_row_whose_target_is_a_sentinel_is_left_out():
    write_table("x,y", lambda draw, row: [draw.random(), draw.random() if row % 10 else -9999])
    assert "270 rows" in plan()[1]


@pytest.mark.parametrize("name, digits", [("area", 5), ("Zip Code", 0)])
def test_codes_are_categories(name, digits):
    effects = {2134: 10, 2135: 0, 10001: 5, 10002: -5, 73301: 0, 73302: 8}

    def row_of(draw, row):
        code = draw.choice(list(effects))
        return [str(code).zfill(digits), draw.random(), effects[code] + draw.gauss(0, 1)]

    write_table(f"{name},x,y", row_of)
    assert plan()[0][name]["use"] == "category" and run()[0]["test_rmse"] < 1.5


def test_numbers_with_a_unit_are_numbers():
    write_table("weight,age,y", lambda draw, row: [f"{(kg := draw.randint(50, 99))} kg", f"{row % 9}years", kg + 0.5])
    columns = plan()[0]
    assert columns["weight"]["detail"] == "50 to 99" and columns["age"]["detail"] == "0 to 8"
    run()
    Path("new.csv").write_text("weight,age\n70kg,1 Year\n70,1\n")
    first, second = (float(row["prediction"]) for row in predictions("new.csv")[0])
    assert first == second == pytest.approx(70, abs=4)
    Path("new.csv").write_text("weight,age\n150 lb,1\n")
    assert '"150 lb" in column "weight" is not a number' in call("predict", "new.csv", status=2).stderr


def test_mixed_units_are_not_taken_for_one():
    write_table("weight,x,y", lambda draw, row: [f"{50 + row % 40} {draw.choice(['kg', 'lb'])}", row % 7, row / 7])
    assert 'mixes the units "kg", "lb"' in plan()[1]


def test_many_categories_are_embedded():
    def row_of(draw, row):
        city = draw.randrange(120)
        return [f"city{city}", draw.random(), 7 * math.sin(city) + draw.gauss(0, 1)]

    write_table("city,x,y", row_of, 2400)
    assert plan()[0]["city"]["inputs"] == 1 and run()[0]["test_rmse"] < 1.3


def test_the_hour_and_the_weekday_are_used():
    def row_of(draw, row):
        date, hour = day(draw.randrange(365)), draw.randrange(24)
        return [
            f"{date} {hour}:{draw.randrange(60):02}",
            8 * (9 <= hour < 18) + 6 * (date.weekday() > 4) + draw.random(),
        ]

    write_table("time,y", row_of, 600)
    assert run()[0]["test_rmse"] < 1.5  # The mean gives 4.7.


def test_counts_that_are_taken_for_classes_get_a_hint():
    write_table("x,y", lambda draw, row: [draw.random(), row % 18])
    assert "`task: regression`" in plan()[1]


def test_a_rare_class_is_ranked_by_log_loss():
    write_table("x,y", lambda draw, row: [x := draw.gauss(0, 1), int(x + draw.gauss(0, 0.7) > 2.1)], 900)
    test, said = run()
    assert "ranked by lowest val_loss" in call("leaderboard").stdout
    assert test["test_auc"] > 0.85 and "no better" not in said


def test_rows_far_outside_the_training_range_are_named():
    write_table(HOUSE, house)
    run(target="price")
    rows = ["100,2023-06-01", "1076,2023-06-01", "-999,2023-06-01", "100,2031-06-01"]
    Path("new.csv").write_text("area,sold,colour,distance,garden\n" + "".join(f"{row},red,1,True\n" for row in rows))
    said = predictions("new.csv")[1]
    assert "in 3 rows, a value is far outside" in said
    assert 'line 3 in column "area", line 4 in column "area", line 5 in column "sold".' in said


def test_a_sweep_of_schema_3_keeps_its_reading():
    write_table("weight,sex,y", lambda draw, row: [f"{row % 5} kg", draw.choice(["m", "M", "f"]), draw.random()])
    Path("table-y.yaml").write_text("{method: grid, data: {path: table.csv, target: y}, parameters: {epochs: 2}}")
    call("run", "table-y.yaml", "--set=data.infer=[]")
    before = predictions("table.csv")[0]
    with closing(sqlite3.connect("hfta-tune.db")) as database:
        database.executescript(
            "UPDATE sweeps SET settings = json_remove(settings, '$.data.infer'); PRAGMA user_version = 3;"
            + "".join(f"ALTER TABLE sweeps DROP COLUMN {name};" for name in ("ensemble", "errors", "model_file"))
        )
    assert predictions("table.csv")[0] == before
    for words in ["run", "table-y.yaml"], ["resume"], ["run", "table.csv", "--target=y"]:
        said = call(*words).stderr
        assert "8 inputs" in said and "nothing to train" in said
    with closing(sqlite3.connect("hfta-tune.db")) as database:
        assert database.execute("SELECT json_extract(settings, '$.data.infer') FROM sweeps").fetchall() == [("[]",)]
