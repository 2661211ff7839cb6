"""Users' text stays text in every output.

Each odd text is at once the name of a sweep, a folder, a column, a class and a group of parameters, a parameter's
value, and the message of a failure.
"""

import csv
import io
import json
import re
import shutil
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import optuna
import pytest
from browser import Browser
from optuna.storages.journal import JournalFileBackend, JournalStorage
from program import call, call_in_terminal

TEXTS = {
    # For a spreadsheet, HTML, plotly's labels, our page's template, SQL, a shell, JSON and fmt.
    "printable": "=1+1,<i>é</i>&amp;</script><!--{{data}}%{x}';DROP TABLE trials;--$(touch made)\"\\{}",
    # For a flag, a path and a terminal.
    "control": "-../x\x1b[31m\x1b]0;title\x07\x9b2J\x7f",
}
NET = """
from torch import nn

def net(inputs, outputs, kind="plain", fails=False):
    if fails:
        raise ValueError(kind)
    return nn.Linear(inputs, outputs)
"""


class Sweep:
    def __init__(self, text: str, folder: Path, *flags: str) -> None:
        self.text = text
        home = folder / text.replace("/", "_")
        home.mkdir()
        self.database = str(home / "odd.db")
        self.table = home / "table.csv"
        with self.table.open("w", newline="") as file:
            rows = [(row % 7, text if row % 3 else "b", text if row % 2 else "b") for row in range(60)]
            csv.writer(file).writerows([("x", text, "label"), *rows])
        (home / "net.py").write_text(NET)
        group = text.replace(".", "")
        self.parameter = f"{group}.lr"
        space = {"model": "net.py:net", "kind": [text, "plain"], "fails": [False, True], "epochs": 2}
        settings = {
            "name": text,
            "method": "grid",
            "data": "table.csv",
            "parameters": space | {group: {"parameters": {"lr": [0.001, 0.002, 0.003]}}},
        }
        self.file = home / "sweep.yaml"
        self.file.write_text(json.dumps(settings))
        self.terminal = call_in_terminal("run", str(self.file), "--db", self.database, "--device", "cpu", *flags)
        self.trials = json.loads(self.read("leaderboard", "--json"))
        self.failed = next(t for t in self.trials if t["state"] == "FAIL" and t["params"]["kind"] == text)

    def read(self, *words: str) -> str:
        return call(*words, "--db", self.database, "--", self.text).stdout


@pytest.fixture(scope="module", params=TEXTS)
def sweep(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Sweep:
    """The text reaches a worker process, and comes back from it, through files."""
    flags = ["--workers", "1"] if request.param == "control" else []
    return Sweep(TEXTS[request.param], tmp_path_factory.mktemp("odd"), *flags)


def in_the_terminal(sweep: Sweep) -> None:
    database = ("--db", sweep.database)
    outputs = [
        sweep.terminal.replace("\r\x1b[K", ""),  # Which is ours, and erases the status line.
        call_in_terminal("list", *database),
        call_in_terminal("show", "--trial", str(sweep.failed["number"]), *database),
        call_in_terminal("leaderboard", "--csv", "-", *database),
        call_in_terminal("leaderboard", "unknown", *database),
        call_in_terminal("leaderboard", "--sort", "unknown", *database),
        call_in_terminal("predict", str(sweep.table), *database),
        call_in_terminal("plan", str(sweep.file), "--device", "cpu"),
        call_in_terminal("sample", str(sweep.file), "-n", "12"),
    ]
    for output in outputs:
        assert re.findall(".*[\x00-\x08\x0b-\x1f\x7f-\x9f].*", output) == []
        assert "DROP TABLE" in output or re.search(r"\\(x|u00)1b\[31m", output)
    assert "\r\x1b[K" in sweep.terminal and "Winner: trial" in sweep.terminal


def in_a_shell_and_in_file_names(sweep: Sweep) -> None:
    commands = sweep.terminal.partition("\nNext:\n")[2].splitlines()
    shutil.copy(sweep.table, "new.csv")
    assert len(commands) == 4
    for command in commands:
        subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    made = sorted(path.name for path in Path().iterdir())
    assert sorted(Path(name).suffix for name in made) == [".csv", ".csv", ".html", ".safetensors"]
    assert all(re.fullmatch(r"\w[\w.-]*", name) for name in made), made


def in_sql(sweep: Sweep) -> None:
    with closing(sqlite3.connect(sweep.database)) as database:
        assert database.execute("SELECT name FROM sweeps").fetchall() == [(sweep.text,)]
        assert database.execute("SELECT count(*) FROM trials").fetchone() == (12,)
        assert database.execute("SELECT count(*) FROM params WHERE value = ?", [sweep.text]).fetchone() == (6,)


def in_json(sweep: Sweep) -> None:
    assert json.loads(call("list", "--json", "--db", sweep.database).stdout)[0]["name"] == sweep.text
    assert sweep.parameter in sweep.failed["params"] and sweep.text in sweep.failed["reason"]
    sweep.read("export", "--output", "weights.safetensors")
    weights = Path("weights.safetensors").read_bytes()
    metadata = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])["__metadata__"]
    preprocessing = json.loads(metadata["preprocessing"])
    assert sweep.text in preprocessing["target"]["classes"]
    assert sweep.text in [spec["column"] for spec in preprocessing["inputs"]]


def in_csv(sweep: Sweep) -> None:
    rows = list(csv.DictReader(io.StringIO(sweep.read("leaderboard", "--csv", "-"))))
    assert {row["params_kind"] for row in rows} == {"'" + sweep.text, "plain"}
    assert {row[f"params_{sweep.parameter}"] for row in rows} == {"0.001", "0.002", "0.003"}


def in_predictions(sweep: Sweep) -> None:
    rows = list(
        csv.reader(io.StringIO(sweep.read("predict", str(sweep.table), f"--keep={sweep.text}", "--keep=label")))
    )
    marked = "'" + sweep.text
    assert rows[0][:4] == ["line", marked, "label", "prediction"] and f"probability_{sweep.text}" in rows[0]
    assert {cell for row in rows[1:] for cell in row[1:4]} == {marked, "b"}


def in_optuna(sweep: Sweep) -> None:
    sweep.read("export", "--optuna", "--output", "study.log")
    study = optuna.load_study(study_name=sweep.text, storage=JournalStorage(JournalFileBackend("study.log")))
    trial = study.trials[sweep.failed["number"]]
    assert trial.params == sweep.failed["params"] and sweep.text in trial.user_attrs["reason"]


@pytest.mark.parametrize(
    "check", [in_the_terminal, in_a_shell_and_in_file_names, in_sql, in_json, in_csv, in_predictions, in_optuna]
)
def test_it_stays_text(sweep: Sweep, check: Callable[[Sweep], None]) -> None:
    check(sweep)


def test_it_stays_text_in_the_report(sweep: Sweep, browser: Browser) -> None:
    sweep.read("report", "--output", "report.html")
    browser.open(Path("report.html"))
    assert browser.texts("h1") == [sweep.text] and browser.texts("body i") == []
    assert sweep.parameter in browser.texts("th button") and sweep.text in browser.texts("#leaderboard td")
    assert sweep.parameter in browser.texts("#parameters h3")
    browser.click(f"#leaderboard tbody tr:nth-child({sweep.failed['rank']})")
    assert sweep.text in browser.texts("#chosen")[0]

    # Plotly's labels are cut short. Had it read the tags, they would be gone.
    for selector in "#parameters .xtick", "#parallel .annotation":
        assert any(label.startswith(sweep.text[:16]) for label in browser.texts(selector))
    browser.evaluate("Plotly.Fx.hover(find('#history .plot'), [{curveNumber: 1, pointNumber: 0}])")
    assert sweep.parameter[:16] in browser.texts("#history .hovertext")[0]
