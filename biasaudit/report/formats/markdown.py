"""Draws a summary for a pull request: the verdict, then folded details. It quotes no data."""

import re
from collections.abc import Iterator, Sequence

from biasaudit.analysis.verdict import Verdict
from biasaudit.formatting import visible
from biasaudit.report.content.blocks import Block, Cell, Document, Paragraph, Ranges, Table

_MOST_RANGES = 8
_MOST_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""
_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~$\#]             # These can be markup anywhere.
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore is, except between two letters or digits.
    | ^[-+=](?!\d)                # These can start a list or underline a heading.
    """,
    re.VERBOSE,
)
_GITHUB_SHORTCUT = re.compile(
    r"""
    @                                # a mention
    | \#(?=\d) | \bGH-(?=\d)         # an issue
    | :(?=//) | www(?=\.)            # a link
    | :(?=(?:[\w+-]|\\_)+:)          # an emoji
    | \b[0-9a-f](?=[0-9a-f]{6,39}\b) # a commit
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""The start of any text that GitHub would turn into something else."""
_WORD_JOINER = "&#8288;"
"""An invisible character. After the start of such a text, it keeps GitHub from recognising it."""


def escape(text: str) -> str:
    """Text that Markdown and GitHub show as it is."""
    text = visible(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = _MARKUP.sub(r"\\\g<0>", text.strip())
    return _GITHUB_SHORTCUT.sub(rf"\g<0>{_WORD_JOINER}", text)


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    if cell.tone in {"good", "bad"}:
        text = f"**{text}**"
    if cell.aside:
        text += f" ({escape(cell.aside)})"
    return text


def _table(table: Table) -> str:
    body = [[_cell(cell) for cell in row[: table.brief]] for row in table.cells]
    columns = range(len(body[0]))
    header = [escape(table.header[column]) if table.header else "" for column in columns]
    alignments = ["---:" if column in table.numeric else "---" for column in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *body])


def draw_blocks(blocks: Sequence[Block]) -> Iterator[str]:
    """A chart of ranges becomes a table. Other charts, and quoted data, are left to the page."""
    for block in blocks:
        if block.html_only:
            continue
        if isinstance(block, Paragraph):
            text = escape(block.text)
            yield f"> {text}" if block.tone == "warn" else text
        elif isinstance(block, Table) and not block.quotes:
            if block.title:
                yield f"**{escape(block.title)}**"
            if block.caption:
                yield escape(block.caption)
            yield _table(block)
        elif isinstance(block, Ranges):
            yield from _ranges(block.furthest(_MOST_RANGES))


def _ranges(block: Ranges) -> Iterator[str]:
    rows: list[list[Cell | str]] = [
        [f"{one.label}, {one.series}" if one.series else one.label, block.cell(one)]
        for ranges in block.by_label().values()
        for one in ranges
    ]
    yield from draw_blocks([Table(block.title, ["", "Value (interval)"], rows, (1,))])
    if block.omitted:
        yield f"These lie furthest out; report.html has {block.omitted:,} more."


def draw_card(document: Document) -> str:
    return "\n\n".join([f"## {escape(document.title)}", *draw_blocks(document.summary)]) + "\n"


def first_line(verdict: Verdict) -> str:
    return f"## {verdict.word}"


def draw(document: Document) -> str:
    verdict = document.verdict
    parts = [
        first_line(verdict),
        f"**{escape(f'{verdict.word}. {verdict.reason}')}** {escape(verdict.tested)}".strip(),
        f"{escape(document.title)}. {escape(document.subtitle)}",
        *draw_blocks(document.summary),
    ]
    for section in document.sections:
        body = "\n\n".join([f"### {escape(section.title)}", *draw_blocks(section.blocks)])
        if sum(map(len, parts)) + len(body) > _MOST_CHARACTERS:
            parts.append("The remaining details are in report.html.")
            break
        # The label is inside an HTML tag, where Markdown's backslashes would be shown.
        label = escape(section.title.partition(":")[0]).replace("\\", "")
        parts.append(f"<details><summary>{label}</summary>\n\n{body}\n\n</details>")
    return "\n\n".join(parts) + "\n"
