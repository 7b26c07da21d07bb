"""What was found, under the place in the configuration that it concerns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"  # worth a look, but the service can run
    PROBLEM = "PROBLEM"


class Finding(NamedTuple):
    verdict: Verdict
    place: str
    text: str


@dataclass
class Report:
    """Findings are added as they are made, so that a link that fails halfway loses none."""

    title: str
    findings: list[Finding] = field(default_factory=list)

    def ok(self, place: str, text: str) -> None:
        self.findings.append(Finding(Verdict.OK, place, text))

    def note(self, place: str, text: str) -> None:
        self.findings.append(Finding(Verdict.NOTE, place, text))

    def problem(self, place: str, text: str) -> None:
        self.findings.append(Finding(Verdict.PROBLEM, place, text))

    def judge(self, place: str, problems: Iterable[str], otherwise: str) -> None:
        distinct = dict.fromkeys(problems)
        for text in distinct:
            self.problem(place, text)
        if not distinct:
            self.ok(place, otherwise)
