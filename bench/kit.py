"""Packs the libraries other than LibTorch into build/kit, so that `./dev gpu-check` can build with no network.

The checkout and that folder are all that the other machine needs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENV = ROOT / "build/env"
ARCHIVE = ROOT / "build/kit/libraries.tar.gz"
MOST_BYTES = 50 * 2**20

PACKAGES = {
    "cli11",
    "fmt",
    "gtest",
    "libexif",
    "libhwy",
    "libjpeg-turbo",
    "libpng",
    "libsqlite",
    "libutf8proc",
    "libzip",
    "libzlib",
    "nlohmann_json",
    "rapidcheck",
    "yaml-cpp",
    "zlib",
}
# What those load in turn. They were built for a newer libstdc++ than most systems have, and SQLite was built with ICU.
RUNTIME = ["libstdc++.so.6", "libgcc_s.so.1", "libicudata.so.??", "libicui18n.so.??", "libicuuc.so.??"]
RUNTIME += ["libbz2.so.1.0", "libcrypto.so.?"]  # For libzip.
FOLDERS = ("include/", "lib/", "share/")
# These name the environment by its full path. CMake finds libjpeg and libzip without them.
LEFT_OUT = ("lib/pkgconfig/", "share/pkgconfig/", "lib/cmake/libjpeg-turbo/", "lib/cmake/libzip/")
EXAMPLE_DATA = "lib/python3.12/site-packages/sklearn/datasets/data/digits.csv.gz"


def package_files() -> list[str]:
    records = [json.loads(path.read_text()) for path in (ENV / "conda-meta").glob("*.json")]
    files = {record["name"]: record["files"] for record in records}
    if missing := PACKAGES - files.keys():
        sys.exit(f"{ENV} lacks {', '.join(sorted(missing))}. Delete it, and run ./dev kit again.")
    wanted = (name for package in sorted(PACKAGES) for name in files[package])
    return [name for name in wanted if name.startswith(FOLDERS) and not name.startswith(LEFT_OUT)]


def pack_libraries(archive: Path) -> None:
    """An archive keeps the libraries' links, whatever carries the kit."""
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar, tempfile.TemporaryDirectory() as scratch:
        for name in package_files():
            if name.endswith(".cmake") and str(ENV) in (ENV / name).read_text():
                sys.exit(f"{ENV / name} names the environment by its full path, so it would not work elsewhere.")
            tar.add(ENV / name, name)
        for pattern in RUNTIME:
            for library in (ENV / "lib").glob(pattern):
                stripped = Path(scratch) / library.name
                subprocess.run([ENV / "bin/strip", "--strip-debug", "-o", stripped, library], check=True)
                tar.add(stripped, f"lib/{library.name}")
        tar.add(ENV / EXAMPLE_DATA, "data/digits.csv.gz")


def source_files() -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if listing.returncode != 0:
        sys.exit(f"The copy takes the sources that git lists, and {ROOT} is not a git checkout.")
    return [name for name in listing.stdout.split("\0") if (ROOT / name).is_file()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev kit", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="new or empty: also copy the sources and the kit there")
    folder = parser.parse_args().folder
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is in use. Name a new or empty folder.")

    ARCHIVE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ARCHIVE.parent.parent) as scratch:  # So that a kit is never half made.
        packed = Path(scratch) / ARCHIVE.name
        pack_libraries(packed)
        size = packed.stat().st_size
        if size > MOST_BYTES:
            sys.exit(f"The kit would hold {size / 2**20:.1f} MiB, and its limit is {MOST_BYTES // 2**20}.")
        packed.replace(ARCHIVE)
    print(f"{ARCHIVE.parent} holds {size / 2**20:.1f} MiB.", file=sys.stderr)

    if folder:
        for name in [*source_files(), str(ARCHIVE.relative_to(ROOT))]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
        print(f"Take {folder} to the other machine, and run ./dev gpu-check in it.", file=sys.stderr)


if __name__ == "__main__":
    main()
