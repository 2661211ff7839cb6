"""Writes the examples' text and point clouds, and a small table, into a folder. `./dev build` runs it."""

import csv
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from sklearn.datasets import load_breast_cancer


def shape(kind: int, points: int, random: np.random.Generator) -> np.ndarray:
    """Points on a sphere, a cube, a cylinder or a cone."""
    x, y, z = random.normal(size=(3, points))
    if kind < 2:
        cloud = np.stack([x, y, z], axis=1)
        return cloud / np.linalg.norm(cloud, ord=2 if kind == 0 else np.inf, axis=1, keepdims=True)
    height = random.uniform(-1, 1, points)
    radius = (1 if kind == 2 else (1 - height) / 2) / np.hypot(x, y)
    return np.stack([x * radius, y * radius, height], axis=1)


def main() -> None:
    folder = Path(sys.argv[1])
    # The parts of Python's language reference that come with it.
    (folder / "text.txt").write_text("\n".join(topics.values()), encoding="utf-8")

    random = np.random.default_rng(0)
    labels = np.arange(1000) % 4
    clouds = np.stack([shape(kind, 128, random) for kind in labels])
    parts = 2 * labels[:, None] + (clouds[:, :, 2] > 0)  # The lower and upper half of each kind.
    clouds = clouds * random.uniform(0.7, 1.3, (len(labels), 1, 3)) + random.normal(0, 0.02, clouds.shape)
    np.savez(folder / "shapes.npz", points=clouds.astype(np.float32), labels=labels, parts=parts)

    cancer = load_breast_cancer()
    with (folder / "cancer.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow([*cancer.feature_names, "diagnosis"])
        table.writerows([*row, cancer.target_names[kind]] for row, kind in zip(cancer.data, cancer.target, strict=True))


if __name__ == "__main__":
    main()
