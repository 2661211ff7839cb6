"""Using the HTML report with a mouse, a keyboard and a finger."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from browser import Browser, Point
from program import LOG_RATE, call, run_sweep
from test_report import MLP, ODD_TEXT, first_page, listed, named, open_edited, place_of, plot, without_plotly

Trial = dict[str, Any]
FIRST_PLOT = "#parameters .plot"


@dataclass
class Report:
    file: Path
    trials: list[Trial]

    def numbers(self, *ranks: int) -> list[int]:
        return [self.trials[rank - 1]["number"] for rank in ranks]


@pytest.fixture(scope="module")
def written(tmp_path_factory: pytest.TempPathFactory) -> Report:
    """Only SGD uses `momentum`, and the last trial diverged."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("report"))
        space = {"lr": LOG_RATE, "optimizer": ["adam", "adamw", "sgd"], "momentum": {"min": 0, "max": 0.5}}
        diverging = {"lr": 1e30, "optimizer": "sgd"}
        trials = run_sweep(MLP | space | {"width": 8, "epochs": 4}, run_cap=30, try_first=[diverging])
        call("report", "--output", "report.html")
        return Report(Path("report.html").resolve(), trials)


@pytest.fixture
def report(browser: Browser, written: Report) -> Report:
    browser.open(written.file)
    return written


@pytest.fixture(autouse=True)
def desktop(browser: Browser) -> None:
    browser.emulate()


def row(place: int) -> str:
    return f"#leaderboard tbody tr:nth-child({place}) td:nth-child(3)"


def filter_of(name: str) -> str:
    return f"[aria-label='Filter {name}']"


def value_of(browser: Browser, selector: str) -> str:
    return browser.evaluate(f"find({json.dumps(selector)}).value")


def picked(browser: Browser) -> list[int]:
    """Those with a curve beside the table. The legend must name the same, in the same colours."""
    curves = [trace for trace in plot(browser, "picked")["traces"] if "name" in trace]
    legend = browser.evaluate(
        """[...document.querySelectorAll('#picked .legend .swatch')].map((swatch) => [
            swatch.nextSibling.textContent.trim(), color(swatch.style.color.slice('var(--'.length, -1))])"""
    )
    assert legend == [[curve["name"], curve["line"]["color"]] for curve in curves]
    assert len({(curve["line"]["color"], curve["line"]["dash"]) for curve in curves}) == len(curves)
    return [int(curve["name"].split()[1]) for curve in curves]


def passing(browser: Browser) -> set[int]:
    """On every page."""
    return set(browser.evaluate("table.trials.map((trial) => numbers[trial])"))


def point_of(browser: Browser, trial: Trial) -> Point:
    """In the first of the parameters' charts."""
    dots = plot(browser, "parameters")["traces"][1]
    place = dots["customdata"].index(trial["rank"] - 1)
    return place_of(browser, FIRST_PLOT, dots["x"][place], dots["y"][place])


def test_the_mouse_picks_several_trials(browser: Browser, report: Report) -> None:
    assert picked(browser) == report.numbers(1)
    assert browser.box("#picked .plot")["left"] > browser.box("#leaderboard .scrolls")["right"]
    browser.click(row(3))
    browser.click(row(5), shift=True)
    assert picked(browser) == report.numbers(1, 3, 4, 5)
    before = plot(browser, "picked")["traces"][-1]
    database = str(report.file.with_name("hfta-tune.db"))
    shown = json.loads(call("show", str(report.numbers(5)[0]), "--json", "--db", database).stdout)
    assert before["y"][:-1] == pytest.approx(shown["runs"][0]["curves"]["val_accuracy"], rel=1e-4)

    browser.click("#leaderboard tbody tr:nth-child(3) input")
    assert picked(browser) == report.numbers(1, 4, 5) and len(browser.texts("tbody input:checked")) == 3
    assert plot(browser, "picked")["traces"][-1]["line"] == before["line"]
    browser.type("#picked select", "val_loss")
    curve = plot(browser, "picked")["traces"][-1]["y"][:-1]
    assert curve == pytest.approx(shown["runs"][0]["curves"]["val_loss"], rel=1e-4)

    browser.click("#unpick")
    assert picked(browser) == []
    browser.type(filter_of("rank"), "7")
    point = point_of(browser, report.trials[6])
    browser.hover(point)
    browser.click(point)
    assert picked(browser) == report.numbers(7)


def test_the_keyboard_picks_trials_across_pages(browser: Browser, report: Report) -> None:
    browser.click("#leaderboard thead tr:last-child th:last-child input")
    browser.press("Tab", " ", "ArrowDown", " ")
    assert picked(browser) == report.numbers(2)
    browser.press(*["ArrowDown"] * 10)
    browser.press("ArrowDown", shift=True)
    assert picked(browser) == report.numbers(2, 12, 13) and listed(browser) == first_page(report.trials[12:])
    browser.press("ArrowUp", " ")
    assert picked(browser) == report.numbers(2, 13)


def test_a_list_of_numbers_picks_trials(browser: Browser, report: Report) -> None:
    browser.type("#pick-list", "7, 3 10-12")
    assert picked(browser) == [7, 3, 10, 11, 12] and browser.texts("#pick-problem") == [""]
    assert browser.texts("#curves .legend li") == [f"Trial {number} " for number in (7, 3, 10, 11, 12)]
    browser.type("#pick-list", "4, 99, best")
    assert picked(browser) == [4] and browser.texts("#pick-problem") == ["There is no trial 99 or best."]
    browser.type("#pick-list", "1..9999999999")
    assert picked(browser) == list(range(1, 21)) and "At most 20" in browser.texts("#pick-problem")[0]


def test_a_filter_takes_what_a_cell_shows_as_equal_to_it(browser: Browser, written: Report) -> None:
    def edit(data: dict[str, Any]) -> None:
        named(data["columns"], "value")["cells"] = [0.99, 0.98334, 0.98326, 0.97] + [None] * 25 + ["NaN"]
        values = ["0.0100000001", "0.0123351111", "0.0123449999", "0.02"]
        named(data["parameters"], "momentum").update(values=values, indices=[3, 2, 1, 0] + [None] * 26)

    def ranks(name: str, text: str) -> list[int]:
        browser.type(filter_of(name), text)
        return [int(rank) for rank in browser.texts("#leaderboard tbody td:nth-child(2)")]

    open_edited(browser, without_plotly(written.file.read_text()), edit)
    browser.type(filter_of("rank"), "1..5, 30")
    # Rank 2 is a little above what it shows, and rank 3 a little below.
    for name, shown, high, low in ("val_accuracy", 0.9833, 0.99, 0.97), ("momentum", 0.01234, 0.02, 0.01):
        expected = {
            f">={shown}": [1, 2, 3],
            f">{shown}": [1],
            f"<={shown}": [2, 3, 4],
            f"<{shown}": [4],
            f"{shown}": [2, 3],
            f"!={shown}": [1, 4, 5, 30],
            f"{shown}..{high}": [1, 2, 3],
            f"{low}..{shown}": [2, 3, 4],
        }
        assert {text: ranks(name, text) for text in expected} == expected
        browser.type(filter_of(name), " ")
    assert ranks("val_accuracy", ">0.98327") == [1, 2]
    assert ranks("val_accuracy", "0.99, nan") == [1, 30]


def test_a_box_across_a_parallel_axis_keeps_the_trials_in_it(browser: Browser, report: Report) -> None:
    def drag(name: str, low: float, high: float) -> set[int]:
        labels = browser.evaluate("find('#parallel .plot').layout.annotations")
        x = next(label["x"] for label in labels if label["text"] == f"<b>{name}</b>")
        browser.drag(*(place_of(browser, "#parallel .plot", *corner) for corner in [(x - 0.15, high), (x + 0.15, low)]))
        return passing(browser)

    def those(test: Callable[[dict[str, Any]], bool]) -> set[int]:
        return {trial["number"] for trial in report.trials if test(trial["params"])}

    assert drag("optimizer", 0.4, 1.05) == those(lambda params: params["optimizer"] != "adam")
    assert browser.texts(filter_of("optimizer") + " :checked") == ["adamw, sgd"]
    assert drag("optimizer", -0.05, 0.1) == those(lambda params: params["optimizer"] == "adam")
    assert drag("optimizer", 0.2, 0.3) == those(lambda params: params["optimizer"] == "adam")
    assert browser.texts("#parallel .selectionlayer path") == []
    browser.click("#clear")

    assert drag("momentum", -0.18, -0.08) == those(lambda params: "momentum" not in params)
    assert value_of(browser, filter_of("momentum")) == "unused"
    momenta = [trial["params"]["momentum"] for trial in report.trials if "momentum" in trial["params"]]
    middle = (min(momenta) + max(momenta)) / 2
    assert drag("momentum", -0.18, 0.5) == those(lambda params: params.get("momentum", 0) <= middle)
    assert drag("momentum", -0.05, 1.05) == those(lambda params: "momentum" in params)
    browser.click("#clear")

    # The trial that diverged is drawn at the worst end.
    best, worst = report.numbers(1, 30)
    assert drag("val_accuracy", -0.05, 0.3) & {best, worst} == {worst}
    assert drag("val_accuracy", 0.7, 1.05) & {best, worst} == {best}


@pytest.mark.parametrize("device", ["phone", "touch"])
def test_a_swipe_over_a_chart_scrolls_and_a_tap_picks(browser: Browser, written: Report, device: str) -> None:
    browser.emulate(**{device: True})
    browser.open(written.file)
    assert browser.evaluate("document.documentElement.scrollWidth <= visualViewport.width")
    for chart in FIRST_PLOT, "#parallel .scrolls":
        x, y = browser.middle(chart)
        before = browser.evaluate("scrollY")
        browser.touch((x, y + 80), (x + 10, y - 80))
        assert browser.evaluate("scrollY") > before + 100
    assert len(passing(browser)) == 30 and browser.texts(".reset:not([hidden])") == []

    browser.touch(browser.middle(row(2)))
    browser.type(filter_of("rank"), "7")
    browser.touch(point_of(browser, written.trials[6]))
    assert picked(browser) == written.numbers(1, 2, 7)
    assert browser.texts("#parameters .hovertext")[0].startswith(f"Trial {written.numbers(7)[0]},")


def test_a_zoom_lasts_until_it_is_reset(browser: Browser, report: Report) -> None:
    def ranges() -> list[list[float]]:
        return browser.evaluate("['xaxis', 'yaxis'].map((axis) => find('#history .plot')._fullLayout[axis].range)")

    def zoom() -> Point:
        x, y = browser.middle("#history .plot")
        browser.drag((x - 150, y - 50), (x - 50, y + 30))
        assert ranges() != whole and browser.texts(".reset:not([hidden])") == ["Reset zoom"]
        return x, y

    browser.type(filter_of("rank"), "<=20")  # So that these are not the axes that plotly drew first.
    whole = ranges()
    zoom()
    zoomed = ranges()
    browser.click(row(2))
    assert ranges() == zoomed
    browser.click("#history .reset")
    assert ranges() == whole and browser.texts(".reset:not([hidden])") == []
    browser.click(zoom(), times=2)
    assert ranges() == whole and browser.texts(".reset:not([hidden])") == []


def test_the_charts_follow_a_switch_to_dark_mode(browser: Browser, report: Report) -> None:
    def backgrounds() -> set[str]:
        """Of the charts and of the sections that hold them."""
        found = "[...document.querySelectorAll('section, .main-svg:first-child')]"
        return set(browser.evaluate(f"{found}.map((e) => getComputedStyle(e).backgroundColor)"))

    (light,) = backgrounds()
    browser.emulate(dark=True)
    browser.settle()
    (dark,) = backgrounds()
    assert light != dark and picked(browser) == report.numbers(1)


def test_a_reload_keeps_the_view(browser: Browser, report: Report) -> None:
    def view() -> list[Any]:
        menus = [value_of(browser, menu) for menu in ("#picked select", "#color-by", filter_of("lr"))]
        return [listed(browser), picked(browser), menus]

    fresh = view()
    browser.type(filter_of("lr"), "<0.1")
    browser.type(filter_of("optimizer"), "sgd")
    browser.click("th button[title=lr]")
    browser.click("th button[title=lr]")
    browser.type("#pick-list", "5, 2")
    browser.type("#picked select", "train_loss")
    browser.type("#color-by", "nothing")
    kept = [t for t in report.trials if t["params"]["lr"] < 0.1 and t["params"]["optimizer"] == "sgd"]
    kept.sort(key=lambda trial: -trial["params"]["lr"])
    browser.reload()
    assert view() == [first_page(kept), [5, 2], ["train_loss", "", "<0.1"]]

    # As from the report of another sweep, or a link that was cut short.
    browser.evaluate("""location.hash = 'filter.gone=1&filter.state=["COM&sort=gone:asc&curve=gone&color=gone'""")
    browser.settle()
    assert view() == fresh


def test_users_text_stays_text_in_the_controls_and_the_address(browser: Browser, written: Report) -> None:
    name, value = f"{ODD_TEXT}=#", f'{ODD_TEXT}, "+'

    def rename(data: dict[str, Any]) -> None:
        named(data["parameters"], "optimizer").update(name=name, values=["adam", "adamw", value])

    open_edited(browser, written.file.read_text(), rename)
    browser.type("thead th:not(:nth-child(4)) select", "<")
    browser.reload()
    assert passing(browser) == {trial["number"] for trial in written.trials if trial["params"]["optimizer"] == "sgd"}
    assert browser.texts("#color-by :checked") == [name] and browser.texts("#parameters .legend li")[-1] == value
    assert any(label.startswith(ODD_TEXT[:16]) for label in browser.texts("#parameters .xtick"))
    browser.evaluate("Plotly.Fx.hover(find('#history .plot'), [{curveNumber: 1, pointNumber: 0}])")
    assert f"{name}: {value}" in browser.texts("#history .hovertext")[0] and browser.texts("body i") == []
