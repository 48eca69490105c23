"""Public files, pinned by hash, from a local mirror, the cache or their makers."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from biasaudit.errors import InputError
from biasaudit.files import cache
from biasaudit.files.text import user_path
from biasaudit.hashing import file_hash


@dataclass(frozen=True)
class RemoteFile:
    name: str
    """Its path in the cache and in a BIASAUDIT_DATA mirror."""
    url: str
    sha256: str


class NotFetched(InputError):
    """A download is needed, and this command makes none."""


def obtain(file: RemoteFile, *, download: bool = True) -> Path:
    """A local path that holds exactly the pinned bytes."""
    if mirror := os.environ.get("BIASAUDIT_DATA"):
        path = user_path(mirror) / file.name
        if path.is_file():
            if file_hash(path) != file.sha256:
                raise InputError(
                    f"{path} in BIASAUDIT_DATA is not the pinned file: its SHA-256 should be "
                    f"{file.sha256}. Replace it with {file.url}"
                )
            return path
    path = cache.cache_folder() / cache.DOWNLOADS / file.name
    if path.is_file() and file_hash(path) == file.sha256:
        return path
    if not download:
        raise NotFetched(f"{file.name} is not downloaded yet")

    import pooch

    try:
        cache.part(cache.DOWNLOADS)
        pooch.retrieve(file.url, f"sha256:{file.sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {file.url} ({error}). To work offline, save it as "
            f"{file.name} in a folder and set BIASAUDIT_DATA to that folder."
        ) from error
    return path


def pinned(manifest: Path, home: str, name: str) -> RemoteFile:
    """A file listed in a sha256sum manifest as FOLDER/FILE, and found at `home` + FILE."""
    lines = manifest.read_text(encoding="utf-8").splitlines()
    hashes = {path: sha256 for sha256, path in map(str.split, lines)}
    return RemoteFile(name, home + quote(name.partition("/")[2]), hashes[name])
