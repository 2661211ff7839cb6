"""Sums up the rows that compare.py and variants.py print."""

from statistics import median

from team import Row

OURS = {"hfta": "fp32", "hfta-tf32": "tf32"}  # Our columns, and their precisions.


def column_of(row: Row) -> str:
    return "hfta-tf32" if row.get("precision") == "tf32" else row["peer"]


def series(rows: list[Row], key: str) -> list[float]:
    """A figure from each round. It is empty if any round failed."""
    return [row[key] for row in rows] if all(key in row for row in rows) else []


def figure(values: list[float]) -> str:
    return f"{median(values):,.{1 if median(values) < 100 else 0}f}" if values else "failed"


def ratio(ours: list[float], rivals: list[list[float]]) -> str:
    """The median and range of the rounds' own ratios, which a drift in speed hardly moves, to the closest rival."""
    ratios = [[a / b for a, b in zip(ours, rival, strict=True)] for rival in rivals if ours and rival]
    closest = min(ratios, key=median, default=None)
    return f"{median(closest):.2f} ({min(closest):.2f} to {max(closest):.2f})" if closest else "-"


ARITHMETIC = ["GFLOP/s", "Peak GFLOP/s", "Share of peak"]


def arithmetic(rows: list[Row]) -> list[str]:
    """The cells under those headings, from the rows of hfta-bench on a CPU."""
    shares = series(rows, "share_of_peak")
    return [figure(series(rows, key)) for key in ("gflops", "peak_gflops")] + [
        f"{median(shares):.0%}" if shares else "-"
    ]


def markdown(headings: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *lines])


def table(rows: list[Row], workloads: list[str], peers: list[str], ours: list[str]) -> str:
    """Medians. One failed round makes a cell "failed", and leaves it out of the ratios."""
    rivals = {peers[0]: peers[:1], "fastest peer": peers} if peers else {}
    has_peak = any("share_of_peak" in row for row in rows)
    lines = []
    for workload in workloads:
        rounds = {c: [row for row in rows if (row["workload"], column_of(row)) == (workload, c)] for c in peers + ours}
        rates = {column: series(some, "trial_steps_per_s") for column, some in rounds.items()}
        ratios = [ratio(rates[column], [rates[peer] for peer in among]) for column in ours for among in rivals.values()]
        lines.append(
            [workload, *map(figure, rates.values()), *ratios, *(arithmetic(rounds["hfta"]) if has_peak else [])]
        )
    headings = ["Workload", *peers, *ours, *(f"{column} / {rival}" for column in ours for rival in rivals)]
    return markdown(headings + (ARITHMETIC if has_peak else []), lines)


def notes(rows: list[Row]) -> list[str]:
    """What a reader must know beside the table."""
    found = [f"Device: {row['device']}" for row in rows if "device" in row]
    found += [f"{column_of(row)}: {row['library']}" for row in rows if "library" in row]
    for row in rows:
        if "eager" in row:
            found.append(f"{column_of(row)} ran {row['workload']} without a CUDA graph: {row['eager']}")
        if "error" in row:
            found.append(f"{column_of(row)} failed on {row['workload']}: {row['error']}")
    return list(dict.fromkeys(found))
