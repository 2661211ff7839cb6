"""Finds the fenced examples of the manual. docs/building.md gives the convention.

As a program, it writes those in C++ as one source file, which the build compiles.
"""

import re
import shlex
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    place: str  # "README.md:12"
    language: str
    code: str
    file: str = ""  # The name that it is saved under.
    skip: str = ""  # Why it cannot run here.


def examples_of(page: Path) -> list[Example]:
    text = page.read_text(encoding="utf-8")
    examples = []
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        language, *marks = shlex.split(match[2]) or [""]
        keys = dict(mark.split("=", 1) for mark in marks)
        examples.append(Example(f"{page.name}:{line}", language, textwrap.dedent(match[3]), **keys))
    assert 2 * len(examples) == len(re.findall(r"^ *```", text, re.MULTILINE)), f"{page.name}: a fence is not closed"
    return examples


def cpp_program() -> str:
    """Each example is a block of `main`."""
    blocks = [
        f'{{\n#line {int(example.place.split(":")[1]) + 1} "{page}"\n{example.code}}}\n'
        for page in PAGES
        for example in examples_of(page)
        if example.language == "cpp" and not example.skip
    ]
    return '#include "tests/docs/examples.h"\nint main() {\n' + "".join(blocks) + "}\n"


if __name__ == "__main__":
    output = Path(sys.argv[1])
    if not output.exists() or output.read_text(encoding="utf-8") != cpp_program():  # Or any edit would compile it.
        output.write_text(cpp_program(), encoding="utf-8")
