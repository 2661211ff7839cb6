"""Writes the samples beside it, with NumPy. The tests that read them state what they hold."""

import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

HERE = Path(__file__).parent
CUBE = np.arange(24).reshape(2, 3, 4)

arrays: dict[str, Any] = {code: CUBE.astype(code) for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()}
arrays |= {
    "big_endian": CUBE.astype(">f4"),
    "column_major": np.asfortranarray(CUBE),
    "odd": CUBE % 2 == 1,
    "scalar": np.float64(2.5),
    "empty": np.zeros((0, 3)),
    "words": np.array(["cat", "dog"]),
    "ragged": np.array([[1], [2, 3]], dtype=object),
    "records": np.zeros(2, dtype=[("shape", "f4"), ("y", "i4")]),
}
np.savez_compressed(HERE / "kinds.npz", **arrays)
np.savez(HERE / "stored.npz", x=CUBE.astype("f8"), labels=CUBE.astype("u1"))
with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):  # As if it were over 4 GiB.
    np.savez_compressed(HERE / "zip64.npz", x=CUBE.astype("f8"), labels=CUBE.astype("u1"))
np.save(HERE / "cube.npy", CUBE.astype("f4"))
parts: dict[str, Any] = {}
for part, rows in {"train": 6, "val": 2, "test": 3}.items():
    parts[f"x_{part}"] = np.arange(rows * 16, dtype="u2").reshape(rows, 4, 4)
    parts[f"y_{part}"] = np.eye(3, dtype="f4")[np.arange(rows) % 3]
    parts[f"weight_{part}"] = np.arange(rows)[:, None] + 0.5
np.savez_compressed(HERE / "parts.npz", **parts)
np.savez_compressed(HERE / "two_parts.npz", **{name: part for name, part in parts.items() if "_val" not in name})
np.savez_compressed(HERE / "labels.npz", np.array([3, 5] * 3))
