"""JUnit XML: a test case for each gate and each broken rule, which any CI system can show."""

from pathlib import Path
from xml.etree import ElementTree

from biasaudit.analysis.verdict import Verdict
from biasaudit.errors import Exit, InputError
from biasaudit.formatting import visible

_ELEMENTS = {"pass": "system-out", "deferred": "skipped"}
_CLASS = "biasaudit"
_START = '<?xml version="1.0" encoding="utf-8"?>\n'


def require_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but an earlier JUnit file of biasaudit's."""
    if path.suffix.lower() in {".json", ".jsonl", ".html", ".md", ".toml"}:
        raise InputError(f"--junit {path} does not name an XML file. End the name in .xml.")
    if not path.exists():
        return
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as stream:
            start = stream.read(4096)
        if not start or (start.startswith(_START) and f'<testcase classname="{_CLASS}"' in start):
            return
    raise InputError(
        f"--junit would overwrite {path}, which biasaudit did not write. Choose another name."
    )


def draw(title: str, verdict: Verdict, warnings: str = "") -> str:
    cases: list[tuple[str, str, str]] = [
        (
            f"{each.on} {each.rule}",
            _ELEMENTS.get(each.outcome, "failure"),
            f"{each.outcome}: {each.detail}",
        )
        for each in [*verdict.gates, *verdict.checks]
    ]
    if verdict.status not in {Exit.PASSED, Exit.GATE}:
        cases.append(("the audit finishes", "error", verdict.headline))
    elif not cases:
        cases.append(("the audit finishes", "system-out", verdict.headline))
    tags = [tag for _, tag, _ in cases]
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
