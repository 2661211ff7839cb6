"""Judges the JUnit reports of GoogleTest and pytest, for a machine on which no test has a reason to skip."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree


@dataclass
class Verdict:
    passed: int = 0
    problems: list[str] = field(default_factory=list)


def judge(report: Path, simulated: bool) -> Verdict:
    """On a real GPU, a test may skip if its name says that it is for the simulated device. No other may."""
    try:
        tests = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return Verdict(problems=["it left no readable report"])
    verdict = Verdict()
    for test in tests:
        if not test.get("name"):  # pytest's entry for the test that was interrupted.
            continue
        name = f"{test.get('classname')}.{test.get('name')}".lstrip(".")
        if test.find("failure") is not None or test.find("error") is not None:
            verdict.problems.append(f"{name} failed")
        elif test.find("skipped") is None and test.get("status") != "notrun":
            verdict.passed += 1
        elif simulated or "simulated" not in name.lower():
            verdict.problems.append(f"{name} was skipped")
    return verdict
