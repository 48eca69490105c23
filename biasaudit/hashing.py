"""Hashes of content, by which items, texts and files are recognised."""

import hashlib
import json
import re
import unicodedata
from pathlib import Path


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def text_key(text: str) -> str:
    """A hash that ignores case, spacing and punctuation, by which training overlap is found."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = re.sub(r"\W", _keep_marks, folded)
    if not kept:
        kept = folded  # Texts of punctuation alone must not all get the same hash.
    return hashlib.sha256(kept.encode(errors="replace")).hexdigest()[:16]


def _keep_marks(match: re.Match[str]) -> str:
    # Thai and Indic vowels are combining marks, which \W matches.
    return match[0] if unicodedata.category(match[0]).startswith("M") else ""


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
