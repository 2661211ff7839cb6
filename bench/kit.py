"""Gathers what `./dev offline` needs into one folder: the libraries other than LibTorch, and the sources.

Take the folder to a machine with no network, and there run FOLDER/source/dev offline FOLDER.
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
ARCHIVE = "libraries.tar.gz"
MOST_BYTES = 50 * 2**20

PACKAGES = {
    "cli11",
    "fmt",
    "gtest",
    "libhwy",
    "libjpeg-turbo",
    "libpng",
    "libsqlite",
    "libutf8proc",
    "libzlib",
    "nlohmann_json",
    "rapidcheck",
    "yaml-cpp",
    "zlib",
}
# What those load in turn. They were built for a newer libstdc++ than most systems have, and SQLite was built with ICU.
RUNTIME = ["libstdc++.so.6", "libgcc_s.so.1", "libicudata.so.??", "libicui18n.so.??", "libicuuc.so.??"]
FOLDERS = ("include/", "lib/", "share/")
# These name the environment by its full path. CMake finds libjpeg without them.
LEFT_OUT = ("lib/pkgconfig/", "share/pkgconfig/", "lib/cmake/libjpeg-turbo/")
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
        sys.exit(f"The kit takes the sources that git lists, and {ROOT} is not a git checkout.")
    return [name for name in listing.stdout.split("\0") if (ROOT / name).is_file()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev kit", description=__doc__)
    parser.add_argument("folder", type=Path, help="new, empty, or an earlier kit to bring up to date")
    kit = parser.parse_args().folder.resolve()
    if (kit / ARCHIVE).exists():
        shutil.rmtree(kit / "source", ignore_errors=True)
        (kit / ARCHIVE).unlink()
    elif kit.exists() and (not kit.is_dir() or any(kit.iterdir())):
        parser.error(f"{kit} holds something other than a kit. Name a new or empty folder.")

    sources = source_files()
    kit.mkdir(parents=True, exist_ok=True)
    pack_libraries(kit / ARCHIVE)
    for name in sources:
        (kit / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, kit / "source" / name)

    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    print(f"{kit} holds {size / 2**20:.1f} MiB.", file=sys.stderr)
    if size > MOST_BYTES:
        sys.exit("That is over 50 MiB. Is there a large file in the checkout that git does not ignore?")


if __name__ == "__main__":
    main()
