"""`hfta-tune report`, as a browser shows it. Every step also checks for console messages and network requests."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from browser import Browser, Point
from program import LOG_RATE, call, run_sweep, write_sweep

MLP = {"model": "mlp"}
ODD_TEXT = "<i>a</i>&amp;%{x}"


def open_report(browser: Browser, *words: str) -> None:
    call("report", "--output", "report.html", *words)
    browser.open(Path("report.html"))


def open_edited(browser: Browser, page: str, edit: Callable[[dict[str, Any]], None]) -> None:
    """Opens the page after an edit of the data that web/data.js describes."""
    found = re.search('<script id="data"[^>]*>(.*?)</script>', page)
    assert found
    data = json.loads(found[1])
    edit(data)
    Path("edited.html").write_text(page.replace(found[1], json.dumps(data).replace("<", "\\u003c")))
    browser.open(Path("edited.html"))


def without_plotly(page: str) -> str:
    """As a build with no plotly.js writes it. It opens far sooner."""
    start = page.index("<script>") + len("<script>")
    return page[:start] + page[page.index("</script>", start) :]


def named(entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    return next(entry for entry in entries if entry["name"] == name)


def sections(browser: Browser) -> set[str]:
    """But for those about the final model."""
    shown = browser.evaluate("[...document.querySelectorAll('section:not([hidden])')].map((e) => e.id)")
    return set(shown) - {"ensemble", "confusion", "residuals"}


def listed(browser: Browser) -> list[int]:
    return [int(text) for text in browser.texts("#leaderboard tbody td:nth-child(3)")]


def first_page(trials: list[dict[str, Any]]) -> list[int]:
    return [trial["number"] for trial in trials[:12]]


def plot(browser: Browser, section: str, title: str = "") -> dict[str, Any]:
    """Its traces, and the kind of its x axis."""
    return browser.evaluate(
        f"""{{const node = [...document.querySelectorAll('#{section} .plot')].find(
                (e) => !{json.dumps(title)} || e.previousSibling.textContent.startsWith({json.dumps(title)}));
            ({{traces: node.data, axis: node.layout.xaxis.type}})}}"""
    )


def place_of(browser: Browser, selector: str, x: float, y: float) -> Point:
    """Scrolls to the plot, and gives where that point of it is in the window."""
    box = browser.box(selector)
    left, top = browser.evaluate(
        f"""{{const {{xaxis, yaxis}} = find({json.dumps(selector)})._fullLayout;
            [xaxis._offset + xaxis.d2p({x}), yaxis._offset + yaxis.d2p({y})]}}"""
    )
    return box["x"] + left, box["y"] + top


def marked_xs(browser: Browser, parameter: str) -> list[float]:
    """The last trace is a ring round one of the others."""
    return sorted(x for trace in plot(browser, "parameters", parameter)["traces"][:-1] for x in trace["x"])


def test_the_leaderboard_sorts_and_filters_and_the_charts_follow(browser: Browser) -> None:
    space = {"lr": LOG_RATE, "optimizer": ["sgd", "adam"], "momentum": {"min": 0, "max": 0.5}, "width": 8, "epochs": 4}
    trials = run_sweep(MLP | space, run_cap=60, data={"path": "table.csv", "test": 0.1}, try_first=[{"lr": 1e30}])
    open_report(browser)
    assert browser.evaluate("document.createElement('canvas').getContext('webgl')") is None
    assert "Plotly, Inc." in Path("report.html").read_text() and "MIT license" in Path("report.html").read_text()
    assert sections(browser) == set("winner history importance leaderboard parameters parallel curves arrays".split())
    best = trials[0]
    assert browser.texts("#verdict") == [f"Winner: trial {best['number']}"]
    tiles = dict(zip(browser.texts("#scores span"), map(float, browser.texts("#scores b")), strict=True))
    assert tiles == pytest.approx({"val_accuracy": best["value"]} | best["test"], abs=1e-4)
    assert "test_loss" in tiles
    assert browser.texts("#importance .ytick")[0].strip() == "lr"
    assert plot(browser, "history")["traces"][-1]["y"][-2] == best["value"]
    assert browser.texts("#history .xtitle") == ["seconds of running"]
    assert plot(browser, "parameters", "lr")["axis"] == "log"
    assert plot(browser, "parameters", "momentum")["axis"] == "linear"
    assert marked_xs(browser, "momentum") == sorted(
        t["params"]["momentum"] for t in trials if "momentum" in t["params"]
    )
    arrays = json.loads(call("arrays", "--json").stdout)
    assert plot(browser, "arrays", "Width")["traces"][0]["y"] == [array["width"] for array in arrays]

    assert listed(browser) == first_page(trials)
    browser.click("#next")
    assert listed(browser) == first_page(trials[12:])
    by_rate = sorted(trials, key=lambda trial: trial["params"]["lr"])
    browser.click("th button[title=lr]")
    assert listed(browser) == first_page(by_rate)
    browser.click("th button[title=lr]")
    assert listed(browser) == first_page(by_rate[::-1])

    browser.type("[aria-label='Filter lr']", "<0.01")
    browser.type("[aria-label='Filter optimizer']", "s")
    kept = [trial for trial in by_rate[::-1] if trial["params"]["lr"] < 0.01 and trial["params"]["optimizer"] == "sgd"]
    assert len(kept) > 2 and listed(browser) == first_page(kept)
    assert marked_xs(browser, "lr") == sorted(trial["params"]["lr"] for trial in kept)

    browser.click("#leaderboard tbody tr:nth-child(2)")
    curve = json.loads(call("show", str(kept[1]["number"]), "--json").stdout)["runs"][0]["curves"]["val_loss"]
    assert plot(browser, "curves", "val_loss")["traces"][-1]["y"][:-1] == pytest.approx(curve, rel=1e-4)

    browser.type("[aria-label='Filter lr']", "<0")
    assert listed(browser) == []
    browser.type("[aria-label='Filter lr']", "small")
    assert len(browser.texts("[aria-invalid=true]")) == 1
    browser.click("#clear")
    assert browser.texts("#count") == ["1–12 of 60 trials"]


def test_hyperbands_rungs_have_the_counts_of_its_brackets(browser: Browser) -> None:
    run_sweep(
        MLP | {"lr": LOG_RATE, "width": 4}, method="hyperband", hyperband={"max_epochs": 9}, run_cap=34, repeats=2
    )
    open_report(browser)
    assert browser.texts("#rungs th")[1:] == ["1", "3", "9"]
    assert browser.texts("#rungs td:not(.text)") == ["18", "6", "2", "", "10", "2", "", "", "6"]
    assert "parallel" not in sections(browser) and "two or more parameters" in browser.texts("#importance p")[0]


def test_rungs_list_the_trials_that_went_on_and_give_the_score_at_the_rung(browser: Browser) -> None:
    settings = {"method": "hyperband", "hyperband": {"max_epochs": 9}, "metric": "val_loss", "run_cap": 17}
    trials = run_sweep(MLP | {"lr": LOG_RATE, "width": 4}, **settings)
    open_report(browser)

    def losses(trial: dict[str, Any]) -> list[float]:
        return json.loads(call("show", str(trial["number"]), "--json").stdout)["runs"][0]["curves"]["val_loss"]

    curves = {t["number"]: losses(t) for t in trials if t["number"] < 9 and t["epochs"] > 1}  # Of the first bracket.
    assert browser.texts("#promoted dt") == [
        "Bracket 1, epoch 1: 3 of 9 went on",
        "Bracket 1, epoch 3: 1 of 3 went on",
        "Bracket 2, epoch 3: 1 of 5 went on",
    ]
    promoted = sorted(curves, key=lambda number: curves[number][0])
    assert browser.texts("#promoted dd:first-of-type button") == [str(number) for number in promoted]
    last = next(number for number in curves if len(curves[number]) == 9)
    assert browser.texts("#promoted dd:nth-of-type(2) button") == [str(last)]

    browser.click("#unpick")
    browser.click("#promoted dd:nth-of-type(2) button")
    assert browser.texts("#rungs .legend li") == [f"Trial {last} "]
    browser.type("[aria-label='Filter number']", str(last))
    browser.hover(place_of(browser, "#rungs .plot", 0, plot(browser, "rungs")["traces"][-1]["y"][0]))
    assert f"val_loss at epoch 1: {curves[last][0]:.5g}, went on" in browser.texts("#rungs .hovertext")[0]
    assert f"{curves[last][0]:.5g}" != f"{curves[last][-1]:.5g}"


def small_page(**space: Any) -> str:
    settings = {"method": "grid", "metric": "val_loss", "data": {"path": "table.csv", "test": 0.1}}
    run_sweep(MLP | {"lr": [0.001, 0.003, 0.01, 0.03], "width": 4, "epochs": 6} | space, **settings)
    return call("report", "--output", "-").stdout


def test_a_curve_that_leaves_its_axis_is_marked_and_whole_once_picked(browser: Browser) -> None:
    def edit(data: dict[str, Any]) -> None:
        curves = [[0.9, 0.8, 0.7, 0.6, 0.5, 0.4]] * 2 + [[0.9, 0.8, 70, 90, 0.5, 0.4], [0.9, 0.8, 0.7, 0.6, None, None]]
        data["curves"] = [[curve] * len(data["sweep"]["metrics"]) for curve in curves]

    open_edited(browser, small_page(), edit)
    markers = {str(trace["marker"]["symbol"]): trace for trace in plot(browser, "curves", "val_loss")["traces"]}
    assert (markers["triangle-up"]["x"], markers["triangle-up"]["y"], markers["x"]["x"]) == ([3], [0.9], [5])
    note = browser.texts("#curves > p")[0]
    assert "beyond the axis" in note and "not finite" in note

    browser.click("#leaderboard tbody tr:nth-child(3)")
    assert plot(browser, "picked")["traces"][-1]["y"][3] == 90
    assert browser.evaluate("{const y = find('#picked .plot')._fullLayout.yaxis; y.r2d(y.range[1])}") > 90
    browser.type("[aria-label='Filter rank']", "<3")
    browser.click("#unpick")
    assert "beyond the axis" not in browser.texts("#curves > p")[0]


def test_the_ticks_of_a_logarithmic_axis_are_whole_values(browser: Browser) -> None:
    space = {"lr": LOG_RATE | {"min": 0.004, "max": 0.12}, "width": 4, "epochs": 1}
    run_sweep(MLP | space, run_cap=12, try_first=[{"lr": 0.004}, {"lr": 0.12}])
    open_report(browser)
    assert browser.texts("#parameters .xtick") == ["0.005", "0.01", "0.02", "0.05", "0.1"]


def test_parameters_are_coloured_by_the_category_that_matters_most(browser: Browser) -> None:
    def colors_of(parameter: str) -> dict[str, set[str]]:
        """Those of the points in the chart of lr, by the value that their tooltips give."""
        dots = plot(browser, "parameters", "lr")["traces"][1]
        colors: dict[str, set[str]] = {}
        for text, color in zip(dots["hovertext"], dots["marker"]["color"], strict=True):
            colors.setdefault(re.findall(rf"{parameter}: (\w+)", text)[0], set()).add(color)
        return colors

    page = small_page(optimizer=["adam", "sgd"], activation=["relu", "tanh"])

    def weigh(data: dict[str, Any]) -> None:
        shares = [{"lr": 0.6, "optimizer": 0.3, "activation": 0.1}.get(p["name"], 0) for p in data["parameters"]]
        data["importance"] = {"shares": shares, "explained": 0.8}

    open_edited(browser, page, weigh)
    assert browser.texts("#parameters .legend li") == ["adam", "sgd"]
    (adam,), (sgd,) = colors_of("optimizer").values()
    assert adam != sgd and all(len(colors) == 2 for colors in colors_of("activation").values())
    browser.type("#color-by", "activation")
    assert all(len(colors) == 1 for colors in colors_of("activation").values())

    def split_the_ranks(data: dict[str, Any]) -> None:
        data["importance"] = None
        named(data["parameters"], "optimizer")["indices"] = [0] * 8 + [1] * 8
        named(data["parameters"], "activation")["indices"] = [0, 1] * 8

    open_edited(browser, page, split_the_ranks)
    assert browser.texts("#parameters .legend li") == ["adam", "sgd"]


def rows_of(browser: Browser, table: str) -> list[list[str]]:
    return browser.evaluate(f"[...find({json.dumps(table)}).rows].map((r) => [...r.cells].map((c) => c.textContent))")


def test_a_sweeps_own_ensemble_and_errors_reach_the_page(browser: Browser) -> None:
    data = {"path": "table.csv", "test": 0.2}
    run_sweep({"lr": [0.003, 0.03], "epochs": 5}, method="grid", data=data, ensemble={"size": 3})
    open_report(browser)
    name, _, ensembles = next(row for row in rows_of(browser, "#ensemble table") if row[0] == "test_accuracy")
    assert f"{name} {ensembles}" in call("leaderboard").stdout.split("Ensemble")[1]
    assert [row[0] for row in rows_of(browser, "#matrix")][-2:] == ["down", "up"]


def test_the_ensemble_stands_beside_the_winner(browser: Browser) -> None:
    def add(data: dict[str, Any]) -> None:
        named(data["columns"], "value")["cells"][0] = 0.5
        data["winner"]["test"] = {"test_accuracy": 0.75, "test_loss": 0.25}
        members = [{"trial": 1, "weight": 0.25}, {"trial": 2, "weight": 0.75}]
        test = {"test_accuracy": 0.875, "test_loss": "NaN"}
        data["ensemble"] = {"members": members, "validation": {"val_loss": 0.625}, "test": test, "refitted": True}

    page = without_plotly(small_page())
    open_edited(browser, page, add)
    assert rows_of(browser, "#ensemble table") == [
        ["", "Winner", "Ensemble"],
        ["test_loss", "0.2500", "NaN"],
        ["test_accuracy", "0.7500", "0.8750"],
        ["val_loss", "0.5000", "0.6250"],
    ]
    assert browser.texts("#ensemble td b") == ["0.8750", "0.5000"]
    assert browser.texts("#members button") == ["Trial 2 75%", "Trial 1 25%"]
    assert "trained again on all rows" in browser.texts("#ensemble > p")[0]
    assert browser.box("#ensemble")["left"] > browser.box("#winner")["right"]
    browser.click("#unpick")
    browser.click("#members button")
    assert browser.evaluate("find('#pick-list').value") == "2"

    def add_untested(data: dict[str, Any]) -> None:
        add(data)
        data["winner"]["test"] = {}
        data["ensemble"] |= {"test": {}, "refitted": False}

    open_edited(browser, page, add_untested)
    assert len(rows_of(browser, "#ensemble table")) == 2
    assert browser.texts("#ensemble > p")[0].endswith("these scores are optimistic.")

    open_edited(browser, page, lambda data: data.update(ensemble=None, errors=None))
    assert browser.box("#ensemble")["height"] == browser.box("#confusion")["height"] == 0


def test_the_confusion_matrix_has_a_row_for_each_actual_class(browser: Browser) -> None:
    counts = [[6, 2, 0], [3, 9, 0], [0, 0, 0]]
    errors = {"model": "ensemble", "rows": "test", "classes": [ODD_TEXT, "b", "c"], "counts": counts}
    open_edited(browser, without_plotly(small_page()), lambda data: data.update(errors=errors))
    assert browser.texts("#matrix thead th")[1:] == [ODD_TEXT, "b", "c", "recall"]
    assert rows_of(browser, "#matrix")[1:] == [
        [ODD_TEXT, "6", "2", "0", "75%"],
        ["b", "3", "9", "0", "75%"],
        ["c", "0", "0", "0", "\N{EN DASH}"],
    ]
    assert rows_of(browser, "#mistakes table")[1:] == [["b", ODD_TEXT, "3"], [ODD_TEXT, "b", "2"]]
    assert browser.texts("#confusion > p")[0].startswith("The ensemble, on 20 test rows. It gets 5 wrong.")
    assert browser.box("#matrix")["height"] > 0


def test_residuals_are_actual_less_predicted(browser: Browser) -> None:
    errors = {"model": "winner", "rows": "validation", "actual": [1, 5, 9], "predicted": [2, 3, None], "total": 4000}
    open_edited(browser, small_page(), lambda data: data.update(errors=errors))
    assert plot(browser, "residuals", "Actual")["traces"][0]["y"] == [1, 5]
    dots = plot(browser, "residuals", "Residual")["traces"][0]
    assert (dots["x"], dots["y"]) == ([2, 3], [-1, 2])
    note = browser.texts("#residuals > p")[0]
    assert "winner, on 4,000 validation rows" in note and "sample of 3" in note and "not finite: 1" in note


def test_the_bands_of_early_terminate_end_with_the_longest_trial(browser: Browser) -> None:
    bands = {"type": "hyperband", "min_iter": 1}
    run_sweep(MLP | {"lr": [0.01, 0.1], "epochs": [2, 4]}, method="grid", early_terminate=bands)
    open_report(browser)
    assert browser.texts("#rungs th")[1:] == ["1", "3"]
    assert {"epochs", "epochs (result)"} <= set(browser.texts("th button"))


def test_a_sweep_in_which_all_diverge_says_so(browser: Browser) -> None:
    run_sweep(MLP | {"lr": [1e30, 2e30], "optimizer": "sgd", "width": [4, 8], "epochs": 2}, method="grid", status=1)
    open_report(browser)
    assert browser.texts("#verdict") == ["There is no winner: every trial diverged or failed"]
    assert len(listed(browser)) == 4 and "not finite" in browser.texts("#chosen")[0]
    assert not sections(browser) & {"history", "parameters", "importance"}


def test_one_trial_and_none(browser: Browser) -> None:
    run_sweep(MLP | {"epochs": 1}, method="grid")
    open_report(browser)
    assert sections(browser) == {"winner", "history", "importance", "leaderboard", "curves", "arrays"}
    assert listed(browser) == [0]

    run_sweep(MLP | {"epochs": 1}, method="grid", name="late", time_limit=1e-9)
    open_report(browser, "late")
    assert sections(browser) == {"winner"} and browser.texts("#verdict") == ["There is no winner yet"]


def test_without_plotly_there_is_still_a_leaderboard(browser: Browser) -> None:
    trials = run_sweep(MLP | {"lr": [0.01, 0.1], "epochs": 1}, method="grid")
    Path("bare.html").write_text(without_plotly(call("report", "--output", "-").stdout))
    browser.open(Path("bare.html"))
    assert sections(browser) == {"winner", "leaderboard"} and "without plotly.js" in browser.texts("footer")[0]
    browser.click("th button[title=rank]")
    assert listed(browser) == first_page(trials[::-1])


def test_a_large_sweep_is_listed_whole_and_drawn_as_a_sample(browser: Browser) -> None:
    settings = {"method": "hyperband", "hyperband": {"max_epochs": 3}, "run_cap": 1500, "steps_per_epoch": 1}
    trials = run_sweep(MLP | {"lr": LOG_RATE, "depth": 0}, **settings)
    open_report(browser)
    assert browser.texts("#count") == ["1–12 of 1,500 trials"]
    drawn = marked_xs(browser, "lr")
    assert len(set(drawn)) == 1000 and {trial["params"]["lr"] for trial in trials[:100]} <= set(drawn)
    assert "1,000 of 1,500 trials" in browser.texts("#parameters p")[0]
    assert browser.texts("#promoted button")[24:] == ["276 more"]
    browser.click("#promoted .more")
    assert len(set(browser.texts("#promoted button.trial"))) == 300


def test_a_database_with_no_times_is_drawn_by_trial(browser: Browser) -> None:
    shutil.copy(Path(__file__).parents[1] / "fixtures/schema3/hfta-tune.db", ".")
    with closing(sqlite3.connect("hfta-tune.db", isolation_level=None)) as database:
        database.execute("UPDATE arrays SET started = NULL, ended = NULL")
    open_report(browser, "finished")
    assert browser.texts("#history .xtitle") == ["trial"]


def test_it_can_be_made_while_the_sweep_runs(browser: Browser) -> None:
    def has_epochs() -> bool:
        try:
            with closing(sqlite3.connect("file:hfta-tune.db?mode=ro", uri=True)) as database:
                return bool(database.execute("SELECT max(epochs) > 0 FROM trials").fetchone()[0])
        except sqlite3.OperationalError:  # It is not made yet.
            return False

    space = MLP | {"lr": [0.001, 0.01], "epochs": 10**6}
    file = write_sweep(space, method="grid", checkpoints={"interval": 0.1}, steps_per_epoch=500)
    with subprocess.Popen([os.environ["HFTA_TUNE"], "run", file, "--device", "cpu"]) as sweep:
        try:
            while sweep.poll() is None and not has_epochs():
                time.sleep(0.05)
            call("report")
            assert sweep.poll() is None
        finally:
            sweep.kill()
    browser.open(Path("sweep-report.html"))
    assert "not finished" in browser.texts("#facts")[0] and "curves" in sections(browser)
    assert browser.texts("#leaderboard tbody td:nth-child(4)") == ["RUNNING", "RUNNING"]
