"""A summary fit for a pull request: the verdict, then details folded away. It quotes no data."""

import re
from collections.abc import Iterator, Sequence

from biasaudit.analysis.verdict import Verdict
from biasaudit.formatting import visible
from biasaudit.report.content.blocks import Block, Cell, Document, Paragraph, Table
from biasaudit.report.content.rules import rule_tables

_LONGEST = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
_LIVE = re.compile(
    r"@|#(?=\d)|:(?=//)|www(?=\.)|\bGH-(?=\d)|:(?=(?:[\w+-]|\\_)+:)|\b[0-9a-f](?=[0-9a-f]{6,39}\b)",
    re.IGNORECASE,
)
"""Where a word joiner stops GitHub from making a mention, a reference, a link or an emoji."""


def escape(text: str) -> str:
    text = visible(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)", r"\\\g<0>", text.strip())
    return _LIVE.sub(r"\g<0>&#8288;", text)


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    text = f"**{text}**" if cell.tone in {"good", "bad"} else text
    return f"{text} ({escape(cell.aside)})" if cell.aside else text


def draw_blocks(blocks: Sequence[Block]) -> Iterator[str]:
    for block in (block for block in blocks if not block.html_only):
        if isinstance(block, Paragraph):
            yield ("> " if block.tone == "warn" else "") + escape(block.text)
        elif isinstance(block, Table) and not block.quotes:
            if block.title:
                yield f"**{escape(block.title)}**"
            body = [[_cell(cell) for cell in row[: block.brief]] for row in block.cells]
            columns = range(len(body[0]))
            header = [escape(block.header[at]) if block.header else "" for at in columns]
            rule = ["---:" if at in block.numeric else "---" for at in columns]
            yield "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])


def first_line(verdict: Verdict) -> str:
    return f"## {verdict.word}"


def draw(document: Document) -> str:
    verdict = document.verdict
    parts = [first_line(verdict), f"**{escape(verdict.headline)}**"]
    parts += [f"{escape(document.title)}. {escape(document.subtitle)}"]
    parts += draw_blocks([*rule_tables(verdict), *document.summary])
    for section in document.sections:
        body = "\n\n".join([f"### {escape(section.title)}", *draw_blocks(section.blocks)])
        if sum(map(len, parts)) + len(body) > _LONGEST:
            parts.append("The remaining details are in report.html.")
            break
        label = escape(section.title.partition(":")[0]).replace("\\", "")
        parts.append(f"<details><summary>{label}</summary>\n\n{body}\n\n</details>")
    return "\n\n".join(parts) + "\n"
