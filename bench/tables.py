"""Sets the default sweep of a table beside default LightGBM, on the same held-out rows.

A fifth of each table is held out, and neither side sees it. Both get the rest, in the file's order. The error
is the RMSE or the log loss, which this script computes from each side's predictions. Time is CPU time.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import lightgbm
import numpy as np
import pandas

PROGRAM = Path(__file__).parents[1] / "build" / "hfta-tune"


def read_table(path: str, target: str, ignored: list[str]) -> tuple[Any, str]:
    """A target that is a number is a column's place, from 1, in a table with no header."""
    header = None if target.isdigit() else 0
    with open(path, encoding="utf-8") as file:
        separator = max(",;\t", key=file.readline().count)
    table = pandas.read_csv(path, sep=separator, header=header, skipinitialspace=True, na_values="?")
    if header is None:
        table.columns, target = [f"x{place + 1}" for place in table.columns], f"x{target}"
    return table.drop(columns=ignored).dropna(subset=target).reset_index(drop=True), target


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ours(train: Any, held_out: Any, target: str, program: Path, flags: list[str]) -> tuple[Any, float]:
    """A column of amounts, or one of probabilities for each class; and the time of the sweep."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: str) -> None:
            done = subprocess.run([program, *words], cwd=folder, capture_output=True, text=True)
            if done.returncode != 0:
                raise SystemExit(done.stderr)

        train.to_csv(f"{folder}/train.csv", index=False)
        held_out.drop(columns=target).to_csv(f"{folder}/new.csv", index=False)
        start = children_seconds()
        run("run", "train.csv", "--target", target, *flags)
        seconds = children_seconds() - start
        run("export", "--output", "model.safetensors")
        run("predict", "new.csv", "--model", "model.safetensors", "--output", "out.csv")
        out = pandas.read_csv(f"{folder}/out.csv")
    shares = out.filter(regex="^probability_").rename(columns=lambda name: name.removeprefix("probability_"))
    return out["prediction"] if shares.empty else shares, seconds


def as_inputs(column: Any) -> Any:
    if pandas.api.types.is_numeric_dtype(column):
        return column
    if column.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        return (pandas.to_datetime(column) - pandas.Timestamp(0)).dt.total_seconds()
    return column.astype("category")


def peer(table: Any, is_held_out: Any, target: str, classifies: bool) -> tuple[Any, float]:
    inputs = table.drop(columns=target).apply(as_inputs)
    inputs.columns = range(inputs.shape[1])  # LightGBM refuses some characters in names.
    labels = table[target].astype(str) if classifies else table[target]
    model = (lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor)(n_jobs=1, verbose=-1)
    start = time.process_time()
    model.fit(inputs[~is_held_out], labels[~is_held_out])
    seconds = time.process_time() - start
    if isinstance(model, lightgbm.LGBMClassifier):
        return pandas.DataFrame(model.predict_proba(inputs[is_held_out]), columns=model.classes_), seconds
    return pandas.Series(model.predict(inputs[is_held_out])), seconds


def error_of(predictions: Any, truth: Any) -> float:
    if isinstance(predictions, pandas.Series):
        return float(np.sqrt(np.mean((predictions.to_numpy() - truth.to_numpy()) ** 2)))
    shares = [predictions[label].iat[row] for row, label in enumerate(truth.astype(str))]
    return float(-np.mean(np.log(np.maximum(shares, 1e-15))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="PATH:TARGET[:IGNORED,...]")
    parser.add_argument("--seed", type=int, default=0, help="picks the held-out rows")
    parser.add_argument("--last", action="store_true", help="holds out the last rows instead")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="changes the default sweep")
    parser.add_argument("--program", type=Path, default=PROGRAM)
    given = parser.parse_args()
    print("| Table | Rows | Error | Ours | LightGBM | Ratio | Our seconds | Its seconds |\n" + "|---" * 8 + "|")
    ratios = []
    for spec in given.tables:
        path, name, *ignored = spec.split(":")
        table, target = read_table(path, name, ignored[0].split(",") if ignored else [])
        order = np.arange(len(table))[::-1] if given.last else np.random.default_rng(given.seed).permutation(len(table))
        is_held_out = order < len(table) // 5
        flags = [f"--set={one}" for one in given.set]
        our, our_seconds = ours(table[~is_held_out], table[is_held_out], target, given.program.absolute(), flags)
        classifies = isinstance(our, pandas.DataFrame)
        its, its_seconds = peer(table, is_held_out, target, classifies)
        our_error, its_error = (error_of(one, table[target][is_held_out]) for one in (our, its))
        ratios.append(our_error / its_error)
        print(
            f"| {Path(path).stem} | {len(table):,} | {'Log loss' if classifies else 'RMSE'} | {our_error:.5g} | "
            f"{its_error:.5g} | {ratios[-1]:.3f} | {our_seconds:.0f} | {its_seconds:.2f} |",
            flush=True,
        )
    print(f"\nGeometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
