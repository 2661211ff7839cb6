"""`hfta-tune report`, as a browser shows it. Every step also checks for console messages and network requests."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from browser import Browser
from program import LOG_RATE, call, run_sweep, write_sweep


def open_report(browser: Browser, *words: str) -> None:
    call("report", "--output", "report.html", *words)
    browser.open(Path("report.html"))


def sections(browser: Browser) -> set[str]:
    return set(browser.evaluate("[...document.querySelectorAll('section:not([hidden])')].map((e) => e.id)"))


def listed(browser: Browser) -> list[int]:
    return [int(text) for text in browser.texts("#leaderboard tbody td:nth-child(2)")]


def first_page(trials: list[dict[str, Any]]) -> list[int]:
    return [trial["number"] for trial in trials[:12]]


def plot(browser: Browser, section: str, title: str = "") -> dict[str, Any]:
    """Its traces, and the kind of its x axis."""
    return browser.evaluate(
        f"""{{const node = [...document.querySelectorAll('#{section} .plot')].find(
                (e) => !{json.dumps(title)} || e.previousSibling.textContent.startsWith({json.dumps(title)}));
            ({{traces: node.data, axis: node.layout.xaxis.type}})}}"""
    )


def marked_xs(browser: Browser, parameter: str) -> list[float]:
    """The last trace is a ring round one of the others."""
    return sorted(x for trace in plot(browser, "parameters", parameter)["traces"][:-1] for x in trace["x"])


def test_the_leaderboard_sorts_and_filters_and_the_charts_follow(browser: Browser) -> None:
    space = {"lr": LOG_RATE, "optimizer": ["sgd", "adam"], "momentum": {"min": 0, "max": 0.5}, "width": 8, "epochs": 4}
    trials = run_sweep(space, run_cap=60, data={"path": "table.csv", "test": 0.1}, try_first=[{"lr": 1e30}])
    open_report(browser)
    assert browser.evaluate("document.createElement('canvas').getContext('webgl')") is None
    assert "Plotly, Inc." in Path("report.html").read_text() and "MIT license" in Path("report.html").read_text()
    assert sections(browser) == set("winner history importance leaderboard parameters parallel curves arrays".split())
    best = trials[0]
    assert browser.texts("#verdict") == [f"Winner: trial {best['number']}"]
    assert browser.texts("#scores b") == [f"{best['value']:.4f}", f"{best['test']['test_accuracy']:.4f}"]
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

    # The last axis of the parallel coordinates is the score.
    box = browser.box("#parallel .plot")
    browser.drag((box["right"] - 150, box["top"] + 30), (box["right"] - 20, box["top"] + 150))
    low, high = map(float, browser.evaluate("find('[aria-label=\"Filter val_accuracy\"]').value").split(".."))
    passing = [trial for trial in trials if low <= float(trial["value"]) <= high]
    assert best in passing and len(passing) < 50
    assert browser.texts("#count")[0].endswith(f"of {len(passing)} trials")


def test_hyperbands_rungs_have_the_counts_of_its_brackets(browser: Browser) -> None:
    run_sweep({"lr": LOG_RATE, "width": 4}, method="hyperband", hyperband={"max_epochs": 9}, run_cap=34, repeats=2)
    open_report(browser)
    assert browser.texts("#rungs th")[1:] == ["1", "3", "9"]
    assert browser.texts("#rungs td:not(.text)") == ["18", "6", "2", "", "10", "2", "", "", "6"]
    assert "parallel" not in sections(browser) and "two or more parameters" in browser.texts("#importance p")[0]


def test_the_bands_of_early_terminate_end_with_the_longest_trial(browser: Browser) -> None:
    bands = {"type": "hyperband", "min_iter": 1}
    run_sweep({"lr": [0.01, 0.1], "epochs": [2, 4]}, method="grid", early_terminate=bands)
    open_report(browser)
    assert browser.texts("#rungs th")[1:] == ["1", "3"]
    assert {"epochs", "epochs (result)"} <= set(browser.texts("th button"))


def test_a_sweep_in_which_all_diverge_says_so(browser: Browser) -> None:
    run_sweep({"lr": [1e30, 2e30], "optimizer": "sgd", "width": [4, 8], "epochs": 2}, method="grid", status=1)
    open_report(browser)
    assert browser.texts("#verdict") == ["There is no winner: every trial diverged or failed"]
    assert len(listed(browser)) == 4 and "not finite" in browser.texts("#chosen")[0]
    assert not sections(browser) & {"history", "parameters", "importance"}


def test_one_trial_and_none(browser: Browser) -> None:
    run_sweep({"epochs": 1}, method="grid")
    open_report(browser)
    assert sections(browser) == {"winner", "history", "importance", "leaderboard", "curves", "arrays"}
    assert listed(browser) == [0]

    run_sweep({"epochs": 1}, method="grid", name="late", time_limit=1e-9)
    open_report(browser, "late")
    assert sections(browser) == {"winner"} and browser.texts("#verdict") == ["There is no winner yet"]


def test_without_plotly_there_is_still_a_leaderboard(browser: Browser) -> None:
    trials = run_sweep({"lr": [0.01, 0.1], "epochs": 1}, method="grid")
    page = call("report", "--output", "-").stdout
    start = page.index("<script>") + len("<script>")
    Path("bare.html").write_text(page[:start] + page[page.index("</script>", start) :])  # As such a build writes it.
    browser.open(Path("bare.html"))
    assert sections(browser) == {"winner", "leaderboard"} and "without plotly.js" in browser.texts("footer")[0]
    browser.click("th button[title=rank]")
    assert listed(browser) == first_page(trials[::-1])


def test_a_large_sweep_is_listed_whole_and_drawn_as_a_sample(browser: Browser) -> None:
    trials = run_sweep({"lr": LOG_RATE, "depth": 0, "epochs": 1}, run_cap=1500, steps_per_epoch=1)
    open_report(browser)
    assert browser.texts("#count") == ["1–12 of 1,500 trials"]
    drawn = marked_xs(browser, "lr")
    assert len(set(drawn)) == 1000 and {trial["params"]["lr"] for trial in trials[:100]} <= set(drawn)
    assert "1,000 of 1,500 trials" in browser.texts("#parameters p")[0]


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

    space = {"lr": [0.001, 0.01], "epochs": 10**6}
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
    assert browser.texts("#leaderboard tbody td:nth-child(3)") == ["RUNNING", "RUNNING"]
