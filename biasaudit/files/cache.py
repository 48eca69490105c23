"""The cache folder: where it is, what it holds, and clearing it."""

import os
from pathlib import Path

import platformdirs

from biasaudit.files.text import user_path
from biasaudit.files.writing import remove

DOWNLOADS, SCORES = "data", "scores"
_TAG = "CACHEDIR.TAG"
_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n# A cache of biasaudit.\n"


def cache_folder() -> Path:
    chosen = os.environ.get("BIASAUDIT_CACHE")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("biasaudit")


def part(name: str) -> Path:
    """A subfolder, made if need be. Only its owner can read it: it may hold private text."""
    folder = cache_folder() / name
    try:
        folder.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        return folder
    (folder / _TAG).write_text(_SIGNATURE)
    return folder


def parts() -> dict[str, Path]:
    """The subfolders that `part` made. BIASAUDIT_CACHE may name a folder that holds others."""
    tags = sorted(cache_folder().glob(f"*/{_TAG}"))
    return {t.parent.name: t.parent for t in tags if t.read_text(errors="replace") == _SIGNATURE}


def contents(folder: Path) -> list[Path]:
    return [each for each in folder.iterdir() if each.name != _TAG]


def size(folder: Path) -> int:
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != _TAG)
    return sum(each.stat().st_size for each in files)


def clear(folder: Path) -> None:
    for each in contents(folder):
        remove(each)
