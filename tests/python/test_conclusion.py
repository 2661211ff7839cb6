"""What `hfta-tune run` says as it goes and at its end."""

import os
import re
from pathlib import Path

from program import call, call_in_terminal, write_sweep


def test_a_pipe_gets_the_winner_beside_a_baseline_its_edge_and_the_next_commands() -> None:
    file = write_sweep(
        {"lr": [1e-5, 1e-4, 1e-2], "width": 8, "epochs": 10},
        method="grid",
        metric="val_loss",
        data={"path": "table.csv", "test": 0.2},
    )
    # A quarter of the rows are `up`, in every split.
    rows = "".join(f"{row},{'up' if row >= 150 else 'down'}\n" for row in range(200))
    Path("table.csv").write_text("x,label\n" + rows)
    done = call("run", file, "--device", "cpu", "--db", "my runs.db")

    winner, settings, test, baseline = done.stdout.splitlines()[-4:]
    assert winner.startswith("Winner: trial 2,") and "lr: 0.01," in settings and "test_accuracy" in test
    scores = "val_loss 0.5623, test_accuracy 0.7500, test_loss 0.5623"  # The entropy of a quarter.
    assert baseline == f"Baseline, which always gives the most common class: {scores}"
    assert "the winner's lr = 0.01 is at the high end of its range" in done.stderr
    assert f"\n  {os.environ['HFTA_TUNE']} report sweep --db 'my runs.db'  #" in done.stderr
    assert not re.search("[\r\x1b]", done.stdout + done.stderr)


def test_a_terminal_gets_one_line_of_progress_that_is_written_over() -> None:
    file = write_sweep({"lr": [0.01, 0.1], "epochs": 1}, method="grid")
    _, *updates, rest = call_in_terminal("run", file, "--device", "cpu").split("\r\x1b[K")
    assert updates and all(re.fullmatch(r"\d+%: \d/2 trials.*", line) and len(line) < 80 for line in updates)
    assert rest.startswith("Trained 2 epochs")
