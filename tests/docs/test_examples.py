"""Runs the examples of each page of the manual, in order, in a folder of the page's own."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from examples import FENCED, PAGES, ROOT, Example, examples_of
from scratch import make_scratch

BUILD = Path(os.environ["HFTA_BUILD"])

# What a page takes for granted: commands that its reader has run, and Python that they have written.
EARLIER_COMMANDS = {
    "database.md": "hfta-tune run configs/digits.yaml --set run_cap=32 --set epochs=2",
    "results.md": "hfta-tune run penguins.csv --target species --set run_cap=8",
}
EARLIER_PYTHON = {
    "python.md": "import hfta; import torch.nn.functional as F; from net import *; ",
    "training-code.md": "import hfta; from digits import *; ",
}


def call(folder: Path, *command: str) -> None:
    path = os.pathsep.join([str(folder / "bin"), str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "PYTHONPATH": str(BUILD / "python")}
    environment |= {"CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
    environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stderr.decode(errors='replace')}"


def run_shell(folder: Path, code: str) -> None:
    call(folder, "bash", "-euo", "pipefail", "-c", code)


def plan(folder: Path, example: Example) -> None:
    """A part of a sweep file gets the keys that it lacks."""
    keys = set(re.findall(r"^(\w+):", example.code, re.MULTILINE))
    needed = {"method": "random", "parameters": "{width: 8}", "data": "images.npz" if "layers" in keys else "wine.csv"}
    is_whole = {"method", "parameters"} <= keys
    lacking = "".join(f"{key}: {value}\n" for key, value in needed.items() if key not in keys and not is_whole)
    name = example.file or "example.yaml"
    (folder / name).write_text(example.code + lacking, encoding="utf-8")
    call(folder, "hfta-tune", "plan", name)


def run_example(folder: Path, example: Example, earlier_python: str = "") -> None:
    if example.file:
        (folder / example.file).write_text(example.code, encoding="utf-8")
    match example.language:
        case "sh":
            run_shell(folder, example.code)
        case "console":
            commands = re.findall(r"^\$ ((?:.*\\\n)*.*\n)", example.code, re.MULTILINE)
            assert commands, "no line starts with $"
            run_shell(folder, "".join(commands))
        case "yaml":
            plan(folder, example)
        case "python":
            call(folder, sys.executable, "-c", f"{earlier_python}exec({example.code!r})")
        case "sql":
            with closing(sqlite3.connect(folder / "hfta-tune.db")) as database:
                assert database.execute(example.code).fetchall(), "the query gives no rows"
        case "json":
            json.loads(example.code)
        case "text":
            assert not re.search(r"^\$ ", example.code, re.MULTILINE), "commands belong in a console block"
        case "cpp":
            pass  # The test docs-cpp compiles and runs them.
        case _:
            raise AssertionError(f"there is no way to run {example.language!r}")


def run_page(folder: Path, page: Path) -> None:
    run_shell(folder, EARLIER_COMMANDS.get(page.name, ""))
    for example in examples_of(page):
        if example.skip:
            continue
        try:
            run_example(folder, example, EARLIER_PYTHON.get(page.name, ""))
        except (AssertionError, sqlite3.Error, json.JSONDecodeError) as error:
            pytest.fail(f"{example.place}: {error}\n{example.code}", pytrace=False)


@pytest.fixture(scope="session")
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    made = tmp_path_factory.mktemp("scratch")
    make_scratch(made, BUILD)
    return made


@pytest.fixture
def folder(scratch: Path, tmp_path: Path) -> Path:
    return shutil.copytree(scratch, tmp_path / "checkout", symlinks=True)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_every_example_runs(folder: Path, page: Path) -> None:
    run_page(folder, page)


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_every_script_runs(folder: Path, script: Path) -> None:
    call(folder, sys.executable, str(script))


@pytest.mark.parametrize("example", [e for page in PAGES for e in examples_of(page) if e.skip], ids=lambda e: e.place)
def test_example_that_cannot_run_here(example: Example) -> None:
    pytest.skip(f"{example.place}: {example.skip}")


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("sh", "hfta-tune plan sweep.yaml --widht 2 | cat\ntrue"),
        ("sh", "squeue"),
        ("console", "$ false\noutput"),
        ("yaml", "parameters: {widht: 2}"),
        ("python", "net()"),
        ("sql", "SELECT 1 WHERE 0"),
        ("json", "{"),
        ("text", "$ hfta-tune list"),
        ("", "hfta-tune list"),
    ],
)
def test_a_broken_example_fails_with_its_place(folder: Path, language: str, code: str) -> None:
    page = folder / "page.md"
    page.write_text(f"# Title\n\n```{language}\n{code}\n```\n")
    with pytest.raises(pytest.fail.Exception, match="^page.md:3: "):
        run_page(folder, page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page: Path) -> None:
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], file


def test_the_manual_names_every_command_and_flag() -> None:
    def help_of(*words: str) -> str:
        return subprocess.run(
            [BUILD / "hfta-tune", *words, "--help"], capture_output=True, text=True, check=True
        ).stdout

    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)
    flags = {flag for command in commands for flag in re.findall(r"--[a-z][\w-]*", help_of(command))} - {"--help"}
    assert "run" in commands and "--db" in flags
    assert [word for word in commands if not re.search(rf"(`|hfta-tune ){word}\b", manual)] == []
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []
