"""The cache folder: where it is, what it holds, and clearing it."""

import os
from pathlib import Path

import platformdirs

from biasaudit.files.text import user_path
from biasaudit.files.writing import remove

DOWNLOADS = "data"
SCORES = "scores"
# Backup programs skip a folder that holds this file: see https://bford.info/cachedir/.
_TAG = "CACHEDIR.TAG"
_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n# A cache of biasaudit.\n"


def cache_folder() -> Path:
    chosen = os.environ.get("BIASAUDIT_CACHE")
    return user_path(chosen) if chosen else platformdirs.user_cache_path("biasaudit")


def part(name: str) -> Path:
    """A subfolder, made if it is missing. It may hold private text: only its owner can read it."""
    folder = cache_folder() / name
    try:
        folder.mkdir(mode=0o700, parents=True)
    except FileExistsError:
        return folder
    (folder / _TAG).write_text(_SIGNATURE)
    return folder


def parts() -> dict[str, Path]:
    """The subfolders that `part` made. BIASAUDIT_CACHE may name a folder that holds others."""
    folders = {}
    for tag in sorted(cache_folder().glob(f"*/{_TAG}")):
        if tag.read_text(errors="replace") == _SIGNATURE:
            folders[tag.parent.name] = tag.parent
    return folders


def contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != _TAG]


def size(folder: Path) -> int:
    """The bytes in all of a part's files."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != _TAG)
    return sum(path.stat().st_size for path in files)


def clear(folder: Path) -> None:
    for path in contents(folder):
        remove(path)
