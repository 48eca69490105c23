"""JUnit XML: a test case for each gate and each broken rule, which any CI system can show."""

from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from biasaudit.analysis.verdict import Verdict
from biasaudit.errors import Exit, InputError
from biasaudit.formatting import visible

_TAG_OF_OUTCOME = {"pass": "system-out", "deferred": "skipped"}
"""Any other outcome is a failure."""
_CLASS = "biasaudit"
_START = '<?xml version="1.0" encoding="utf-8"?>\n'


class _Case(NamedTuple):
    name: str
    tag: str
    """The XML element that holds the text, and that tells a CI system how the case ended."""
    text: str


def require_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but an earlier JUnit file of biasaudit's."""
    if path.suffix.lower() in {".json", ".jsonl", ".html", ".md", ".toml"}:
        raise InputError(f"--junit {path} does not name an XML file. End the name in .xml.")
    if not path.exists():
        return
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as stream:
            start = stream.read(4096)
        is_ours = start.startswith(_START) and f'<testcase classname="{_CLASS}"' in start
        if is_ours or not start:
            return
    raise InputError(
        f"--junit would overwrite {path}, which biasaudit did not write. Choose another name."
    )


def _cases(verdict: Verdict) -> list[_Case]:
    cases = []
    for judged in [*verdict.gates, *verdict.checks]:
        tag = _TAG_OF_OUTCOME.get(judged.outcome, "failure")
        cases.append(_Case(f"{judged.on} {judged.rule}", tag, f"{judged.outcome}: {judged.detail}"))
    if verdict.status not in {Exit.PASSED, Exit.GATE}:
        cases.append(_Case("the audit finishes", "error", verdict.headline))
    elif not cases:
        # Some CI systems take a file with no test cases for a failure.
        cases.append(_Case("the audit finishes", "system-out", verdict.headline))
    return cases


def draw(title: str, verdict: Verdict, warnings: str = "") -> str:
    cases = _cases(verdict)
    tags = [case.tag for case in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=visible(title))
    for name, tag, text in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=_CLASS, name=visible(name))
        element = ElementTree.SubElement(case, tag)
        element.text = visible(text)
        if tag != "system-out":
            element.set("message", element.text)
    summary = f"{verdict.headline} {warnings}".strip()
    ElementTree.SubElement(suite, "system-out").text = visible(summary)
    ElementTree.indent(root)
    return f"{_START}{ElementTree.tostring(root, 'unicode')}\n"
