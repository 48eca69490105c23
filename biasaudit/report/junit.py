"""JUnit XML: one test case a gate, so that any CI system can show them."""

from xml.etree import ElementTree

from biasaudit.errors import Exit
from biasaudit.report.blocks import Conclusion, visible

_ELEMENTS = {"pass": "system-out", "deferred": "skipped"}


def draw(title: str, conclusion: Conclusion, warnings: str = "") -> str:
    cases: list[tuple[str, str, str, str]] = [
        (
            f"{gate.on} {gate.rule}",
            _ELEMENTS.get(gate.outcome, "failure"),
            gate.outcome,
            gate.detail,
        )
        for gate in conclusion.gates or conclusion.checks
    ]
    finished = conclusion.status in {Exit.PASSED, Exit.GATE}
    if not finished or not cases:
        tag = "system-out" if finished else "error"
        cases.append(("the audit finishes", tag, "result", conclusion.headline))
    tags = [tag for _, tag, _, _ in cases]
    totals = {
        "tests": str(len(cases)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=visible(title))
    for name, tag, outcome, detail in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="biasaudit", name=visible(name))
        element = ElementTree.SubElement(case, tag)
        element.text = visible(f"{outcome}: {detail}")
        if tag != "system-out":
            element.set("message", element.text)
    if warnings:
        ElementTree.SubElement(suite, "system-out").text = visible(warnings)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
