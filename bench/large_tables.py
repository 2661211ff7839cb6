"""Times reading large tables, start-up included: `plan`, which also splits and standardises them, and `predict`.

Each has an identifier, a date, two columns of categories, free text, seven of numbers with gaps, and a target.
"""

import argparse
import datetime
import random
import tempfile
from pathlib import Path
from statistics import median

from arguments import positive
from compare import BUILD
from summary import markdown
from sweeps import timed

SWEEP = "{method: grid, data: table.csv, parameters: {width: 16, epochs: 1}}"


def write_table(path: Path, rows: int) -> None:
    draw = random.Random(0)
    with path.open("w") as file:
        file.write("id,day,shop,size,note,a,b,c,d,e,f,g,label\n")
        for row in range(rows):
            day = datetime.date(2020, 1, 1) + datetime.timedelta(draw.randrange(1500))
            numbers = ",".join("NA" if draw.random() < 0.02 else f"{draw.gauss(0, 100):.2f}" for _ in range(7))
            texts = f'shop {draw.randrange(8)},{draw.choice("SML")},"late, by {draw.randrange(10**6)}"'
            file.write(f"{row},{day},{texts},{numbers},{draw.choice(['yes', 'no'])}\n")


def measure(repeats: int, *command: str | Path) -> list[str]:
    runs = [timed(*command) for _ in range(repeats)]
    return [f"{median(run.seconds for run in runs):.1f}", f"{median(run.peak_mib for run in runs):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=positive(int), nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--repeats", type=positive(int), default=3)
    parser.add_argument("--program", type=Path, default=BUILD / "hfta-tune")
    args = parser.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as name:
        sweep, table, database = Path(name, "sweep.yaml"), Path(name, "table.csv"), f"--db={name}/tables.db"
        sweep.write_text(SWEEP)
        write_table(table, 1000)
        timed(args.program, "run", sweep, "--device=cpu", database)
        for rows in args.rows:
            write_table(table, rows)
            plan = measure(args.repeats, args.program, "plan", sweep, "--device=cpu")
            predict = measure(args.repeats, args.program, "predict", table, database, f"--output={name}/out.csv")
            lines.append([f"{rows:,}", f"{table.stat().st_size / 2**20:.1f}", *plan, *predict])
    print(markdown(["Rows", "File, MiB", "`plan`, s", "Peak MiB", "`predict`, s", "Peak MiB"], lines))


if __name__ == "__main__":
    main()
