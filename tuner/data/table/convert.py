"""Converts Parquet or xlsx to CSV, and JSON rows to either. It is built into the program: see table_file.h.

The arguments are a descriptor of the input, and then `read TYPE MOST_BYTES SHEET` or `write TYPE`. The result goes to
standard output, and the message of a failure to standard error.
"""

import csv
import datetime
import io
import json
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO


class Refusal(Exception):
    """Its text gives the cause and the fix."""


def parquet_rows(file: BinaryIO) -> Iterator[Sequence[Any]]:
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file)
    schema = table.schema_arrow
    for field in schema:
        if pyarrow.types.is_nested(field.type) or "binary" in str(field.type):
            raise Refusal(f"the column {field.name!r} holds {field.type}.\nRemove it, or make columns of its parts.")
    yield ["" if name.startswith("__index_level_") else name for name in schema.names]  # As pandas writes CSV.
    for batch in table.iter_batches(4096):
        # Arrow's own text has the shortest digits of a float32, where Python's has those of a float64.
        columns = [one.cast("string") if pyarrow.types.is_floating(one.type) else one for one in batch.columns]
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def refuse_formulas(file: BinaryIO, title: str, blanks: set[str]) -> None:
    """A program that calculates nothing, such as pandas, saves a formula with no result. That reads as a blank."""
    import openpyxl

    sheet = openpyxl.load_workbook(file, read_only=True)[title]
    sheet.reset_dimensions()
    for cells in sheet.iter_rows():
        for cell in cells:
            if cell.data_type == "f" and cell.coordinate in blanks:
                raise Refusal(
                    f"cell {cell.coordinate} has a formula with no saved result.\n"
                    "Open the workbook in a spreadsheet program and save it, or write values in place of formulas."
                )


def workbook_rows(file: BinaryIO, name: str) -> Iterator[Sequence[Any]]:
    import openpyxl

    sheets = {sheet.title: sheet for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some programs state too few rows.
    filled = [
        title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and any(map(any, sheet.values))
    ]
    if name not in sheets if name else len(filled) > 1:
        cause = f"it has no sheet {name!r}" if name else "it has several sheets"
        raise Refusal(f"{cause}.\nSet `sheet` under `data` to one of: {', '.join(map(repr, filled))}.")
    if name or filled:
        sheet = sheets[name or filled[0]]
        rows, blanks = [], set()
        for cells in sheet.iter_rows():
            rows.append([cell.value for cell in cells])
            stored = (cell for cell in cells if cell is not openpyxl.cell.read_only.EMPTY_CELL)
            # A formula whose result is the empty text has the type "str".
            blanks |= {cell.coordinate for cell in stored if cell.value is None and cell.data_type != "str"}
        if blanks:
            refuse_formulas(file, sheet.title, blanks)
        width = max(map(len, rows), default=0)
        yield from ([*row, *[None] * (width - len(row))] for row in rows)


def cell_text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    if isinstance(value, datetime.datetime) and value.time() == datetime.time() and not value.tzinfo:
        return str(value.date())
    return "" if value is None else str(value)


def write_csv(rows: Iterable[Sequence[Any]], most_bytes: int) -> None:
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
        writer, size = csv.writer(out, lineterminator="\n"), 0
        for row in rows:
            size += writer.writerow([cell_text(value).replace("\r\n", "\n").replace("\r", "\n") for value in row])
            if size > most_bytes:
                raise Refusal(
                    f"as text it takes more than {most_bytes} bytes, which is the limit.\nTune on a part of it."
                )


def table_bytes(rows: list[dict[str, Any]], kind: str) -> bytes:
    out = io.BytesIO()
    if kind == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), out)
        return out.getvalue()
    import openpyxl

    if len(rows) >= 2**20:
        raise Refusal("a sheet cannot hold so many rows.\nName a .csv or .parquet file.")
    workbook = openpyxl.Workbook()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        workbook.active.append(row)
    for row in workbook.active.iter_rows():
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Not a formula.
    workbook.save(out)
    return out.getvalue()


def main(descriptor: str, action: str, kind: str, most_bytes: str = "", sheet: str = "") -> str | None:
    warnings.simplefilter("ignore")  # They are about styles.
    try:
        with open(int(descriptor), "rb") as file:
            file.seek(0)
            if action == "write":
                sys.stdout.buffer.write(table_bytes(json.load(file), kind))
            else:
                write_csv(parquet_rows(file) if kind == ".parquet" else workbook_rows(file, sheet), int(most_bytes))
    except Refusal as refusal:
        return str(refusal)
    except ImportError:
        package = "pyarrow" if kind == ".parquet" else "openpyxl"
        return (
            f"a {kind} file needs {package}.\nInstall it with `{sys.executable} -m pip install {package}`, or use CSV."
        )
    except Exception as error:
        return f"cannot {action} it as {kind}: {error}\nSave it again, or use CSV."
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
