"""A summary fit for a pull request: the verdict, then details folded away. It quotes no data."""

import re
from collections.abc import Iterator, Sequence

from biasaudit.report.blocks import Block, Cell, Document, Paragraph, Table, visible
from biasaudit.report.verdicts import gate_table

_LONGEST = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


def escape(text: str) -> str:
    text = visible(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)", r"\\\g<0>", text.strip())
    # A word joiner stops GitHub from making mentions, references and links out of plain text.
    return re.sub(r"@|#(?=\d)|:(?=//)|www(?=\.)", r"\g<0>&#8288;", text)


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


def draw(document: Document) -> str:
    conclusion = document.conclusion
    gates = [gate_table(conclusion.gates)] if conclusion.gates else []
    parts = [f"## {escape(document.title)}", escape(document.subtitle)]
    parts += [f"**{escape(conclusion.headline)}**", *draw_blocks([*gates, *document.summary])]
    for section in document.sections:
        body = "\n\n".join([f"### {escape(section.title)}", *draw_blocks(section.blocks)])
        if sum(map(len, parts)) + len(body) > _LONGEST:
            parts.append("The remaining details are in report.html.")
            break
        label = escape(section.title.partition(":")[0]).replace("\\", "")
        parts.append(f"<details><summary>{label}</summary>\n\n{body}\n\n</details>")
    return "\n\n".join(parts) + "\n"
