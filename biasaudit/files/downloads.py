"""Public files, pinned by hash, from a local mirror, the cache or their makers."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from biasaudit.errors import InputError
from biasaudit.files import cache
from biasaudit.files.text import user_path
from biasaudit.hashing import file_hash

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RemoteFile:
    """A public file, and the hash that its bytes must have."""

    name: str
    """Its path in the cache and in a BIASAUDIT_DATA mirror."""
    url: str
    sha256: str


class NotFetched(InputError):
    """A download is needed, and this command makes none."""


def obtain(file: RemoteFile, *, download: bool = True) -> Path:
    """A local path that holds exactly the pinned bytes."""
    if mirrored := _find_in_mirror(file):
        return mirrored
    path = cache.cache_folder() / cache.DOWNLOADS / file.name
    if path.is_file():
        if file_hash(path) == file.sha256:
            return path
        _log.info("The cached %s is not used, because its SHA-256 is not the pinned one.", path)
    if not download:
        raise NotFetched(f"{file.name} is not downloaded yet")
    _download(file, path)
    return path


def _find_in_mirror(file: RemoteFile) -> Path | None:
    mirror = os.environ.get("BIASAUDIT_DATA")
    if not mirror:
        return None
    path = user_path(mirror) / file.name
    if not path.is_file():
        _log.info("BIASAUDIT_DATA is not used for %s, because there is no %s.", file.name, path)
        return None
    if file_hash(path) != file.sha256:
        raise InputError(
            f"{path} in BIASAUDIT_DATA is not the pinned file: its SHA-256 should be "
            f"{file.sha256}. Replace it with {file.url}"
        )
    return path


def _download(file: RemoteFile, path: Path) -> None:
    import pooch

    try:
        cache.part(cache.DOWNLOADS)
        pooch.retrieve(file.url, f"sha256:{file.sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {file.url} ({error}). To work offline, save it as "
            f"{file.name} in a folder and set BIASAUDIT_DATA to that folder."
        ) from error


def pinned(manifest: Path, home: str, name: str) -> RemoteFile:
    """A file listed in a sha256sum manifest as FOLDER/FILE, and found at `home` + FILE."""
    lines = manifest.read_text(encoding="utf-8").splitlines()
    hashes = {path: sha256 for sha256, path in (line.split(maxsplit=1) for line in lines)}
    _, _, file = name.partition("/")
    return RemoteFile(name, home + quote(file), hashes[name])
