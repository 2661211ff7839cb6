"""The default sweep of a table, and the model that it ends with."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hfta import _core
from hfta._progress import Caller, Listener, wait_for
from hfta._result import read_leaderboard
from hfta._tune import Options, plain_value
from hfta._watch import plain_pytorch

FilePath = str | os.PathLike[str]

_ROW = "hfta row"  # A column that numbers a DataFrame's rows.
_CSV_SETTINGS = {"data.separator": "comma", "data.decimal": "point", "data.encoding": "utf-8"}


def _overrides(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={json.dumps(value, default=plain_value, ensure_ascii=False)}" for key, value in settings.items()]


def _as_columns(frame: Any) -> Any:
    """With an index that says something, such as dates, among its columns."""
    if not hasattr(frame, "to_csv") or getattr(frame, "ndim", 0) != 2:
        raise TypeError(f"a table is a pandas DataFrame or the path of a file, but this is a {type(frame).__name__}.")
    if frame.columns.nlevels > 1:
        raise ValueError("the DataFrame has several levels of columns. Give each column one name.")
    names = set(frame.index.names)
    says_something = frame.index.dtype.kind == "M" if names == {None} else names.isdisjoint(frame.columns)
    return frame.reset_index(drop=not says_something)


def _csv(frame: Any, header: bool = True) -> bytes:
    return str(frame.to_csv(index=False, header=header, lineterminator="\n")).encode()


class TableModel:
    """An ensemble or one trial, with its preprocessing. A table is a DataFrame or the path of a file."""

    def __init__(self, models: _core.ModelSet) -> None:
        self._models = models

    @property
    def classes(self) -> list[Any]:
        """Empty for regression. They are whole numbers or Booleans if all of them read so, and otherwise text."""
        names = self._models.classes()
        if set(names) == {"False", "True"}:
            return [name == "True" for name in names]
        are_whole = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names)
        return [int(name) for name in names] if are_whole else list(names)

    def predict(self, table: Any) -> np.ndarray:
        """Each row's likeliest class, or its amount."""
        values = self._predict(table)[0]
        if self.classes and not np.isfinite(values).all():
            raise ValueError("the model's output is not finite in some rows. `predict_proba` shows which.")
        return np.array(self.classes)[values.argmax(1)] if self.classes else values[:, 0]

    def predict_proba(self, table: Any) -> np.ndarray:
        """A row for each row, with a probability for each of `classes`."""
        if not self.classes:
            raise ValueError("a regression has no probabilities. Use `predict`.")
        return self._predict(table)[0]

    def evaluate(self, table: Any) -> dict[str, float]:
        """Every metric of the task, on a table that has the target."""
        if scores := self._predict(table)[1]:
            return scores
        raise ValueError("no row of the table has a target that the model knows. Add that column.")

    def save(self, path: FilePath) -> None:
        """Writes the file that `hfta-tune export` does."""
        Path(path).write_bytes(self._models.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._models.to_bytes(),)

    def _predict(self, table: Any) -> tuple[np.ndarray, dict[str, float]]:
        if isinstance(table, str | os.PathLike):
            values, scores = wait_for(lambda say, _: self._models.predict_file(os.fsencode(table), say))
            return values.numpy(), scores
        frame, has_header = _as_columns(table), self._models.has_header()
        if len(frame) == 0:
            return np.empty((0, max(1, len(self.classes)))), {}
        if has_header:  # Or a row with no values would be skipped.
            frame.insert(0, _ROW, range(len(frame)))
        overrides = _overrides(_CSV_SETTINGS | {"data.header": has_header})
        found, scores = wait_for(lambda say, _: self._models.predict_frame(_csv(frame, has_header), overrides, say))
        if len(found) != len(frame):
            raise ValueError("some rows of the DataFrame are empty, or repeat the columns' names. Remove them.")
        return found.numpy(), scores


def load(path: FilePath) -> TableModel:
    """The model in a file that `hfta-tune export` or `TableModel.save` wrote. It needs no database."""
    return TableModel(_core.ModelSet(os.fsencode(path)))


def _from_bytes(data: bytes) -> TableModel:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return load(file.name)


@dataclass(frozen=True, repr=False)
class TableResult:
    """What the sweep of a table found. It prints as a table of the best trials, with the ensemble's scores."""

    leaderboard: list[dict[str, Any]]
    """As `Result.leaderboard`."""

    model: TableModel

    _table: str = field(default="", compare=False)

    def __repr__(self) -> str:
        return self._table


def _store(frame: Any, database: FilePath) -> Path:
    """Saves a DataFrame where a sweep can resume from it."""
    text = _csv(_as_columns(frame))
    file = Path(f"{os.fspath(database)}.tables", f"table-{hashlib.sha256(text).hexdigest()[:8]}.csv")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not file.exists() or file.read_bytes() != text:
        file.write_bytes(text)
    return file


def _settings_for(frame: Any, target: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those given, after what the DataFrame's types say. Numbers that it holds as categories would read as amounts."""
    coded = [
        str(name)
        for name, kind in frame.dtypes.items()
        if kind.name == "category" and kind.categories.dtype.kind in "iuf" and not kind.ordered
    ]
    settings = _CSV_SETTINGS | {"data.header": True} | ({"data.task": "classification"} if target in coded else {})
    columns = {name: "category" for name in coded if name != target} | given.get("data.columns", {})
    chosen = {"data.columns": columns} if columns else {}
    return settings | chosen | dict(given) | chosen


def tune_table(
    table: Any, target: str | int, *, settings: Mapping[str, Any] | None = None, **options: Any
) -> TableResult:
    """Runs the default sweep of a table, as `hfta-tune run TABLE --target COLUMN` does, or goes on with it.

    Args:
        table: A pandas DataFrame, which is saved in the folder DB.tables, or the path of a file.
        target: The column to predict.
        settings: Changes to that sweep, as `--set` takes them: `{"run_cap": 200, "data.task": "regression"}`.
        options: `db`, `device` and the other keywords that `tune` shares with `hfta-tune run`.

    Raises:
        ValueError, TypeError: For a mistake in the arguments or the table.
        RuntimeError: If no trial is complete.
    """
    if "callbacks" in options:
        raise TypeError("tune_table takes no callbacks.")
    checked, settings = Options(**options), dict(settings or {})
    if isinstance(table, str | os.PathLike):
        file = Path(table)
    else:
        file = _store(table, checked.db)
        settings = _settings_for(table, str(target), settings)
    overrides, given = _overrides(settings), checked.for_engine(None)

    def work(say: Listener, _: Caller) -> Any:
        with plain_pytorch():
            return _core.tune_table(bytes(file), str(target), overrides, given, say)

    outcome, models = wait_for(work)
    text = outcome.table().decode(errors="replace").rstrip()
    if models is None:
        raise RuntimeError(f"no trial is complete.\n{text}")
    return TableResult(read_leaderboard(outcome.leaderboard()), TableModel(models), text)
