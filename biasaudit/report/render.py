"""A report as a string, in any format."""

import io

from rich.console import Console, RenderableType

from biasaudit.analysis.verdict import Verdict
from biasaudit.errors import InputError, suggest
from biasaudit.report.content.blocks import Document, Paragraph
from biasaudit.report.formats import junit, markdown, terminal


def _plain(renderable: RenderableType) -> str:
    """What a terminal of 80 columns would show, without colour."""
    page = io.StringIO()
    Console(file=page, width=80, color_system=None, force_jupyter=False).print(renderable)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def verdict_text(verdict: Verdict) -> str:
    return _plain(terminal.draw_verdict(verdict))


def as_text(document: Document, format: str, full: bool = False) -> str:
    if format == "terminal":
        return _plain(terminal.draw(document, full=full))
    if format == "markdown":
        return markdown.draw(document)
    if format == "junit":
        paragraphs = [block for block in document.summary if isinstance(block, Paragraph)]
        warnings = [paragraph.text for paragraph in paragraphs if paragraph.tone == "warn"]
        return junit.draw(document.title, document.verdict, " ".join(warnings))
    if format == "html":
        from biasaudit.report.formats import html

        return html.draw(document)
    formats = ["terminal", "html", "markdown", "junit", "csv", "model-card"]
    raise InputError(f"There is no format '{format}'. {suggest(format, formats)}")
