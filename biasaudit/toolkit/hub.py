"""Hugging Face checkpoints, by folder or hub name. Plugins for several kinds of model read them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from biasaudit.errors import InputError
from biasaudit.files import cache
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text
from biasaudit.hashing import digest

_CONFIG = "config.json"
_GENSIM_NAME = re.compile(r"(word2vec|glove|fasttext|conceptnet)(-\w+)+")
_VECTOR_FILE = re.compile(r".*\.(bin|vec|txt|gz|bz2|xz|zip|kv|model)", re.IGNORECASE)


def vector_source(source: str) -> Literal["gensim download", "file"] | None:
    """What a source is, if its name shows that it is static vectors and no hub repository."""
    if _GENSIM_NAME.fullmatch(source):
        return "gensim download"
    return "file" if _VECTOR_FILE.fullmatch(source) else None


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' progress bars and warnings.

    That includes its report of missing weights, so the caller must check for those itself.
    """
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class Repository:
    """The files of one checkpoint, in a local folder or on the hub."""

    source: str
    folder: Path
    """For a hub name, it holds the files that have been downloaded so far."""
    commit: str | None = None
    """The commit on the hub. It is None for a local folder."""
    offline: bool = False
    """True if the hub did not answer, so that only downloaded files can be used."""

    @classmethod
    def at(cls, source: str, revision: str | None = None) -> "Repository":
        """A hub name is pinned to its latest commit, or when offline to the downloaded one."""
        if Path(source).exists():
            return cls(source, Path(source))
        import huggingface_hub as hub

        try:
            cached = hub.try_to_load_from_cache(source, _CONFIG, revision=revision)
            if isinstance(cached, str):
                folder = Path(cached).parent
                # Find out once whether the hub answers. If it does not, transformers would keep
                # trying for minutes to download each file that is absent.
                try:
                    latest = hub.get_hf_file_metadata(
                        hub.hf_hub_url(source, _CONFIG, revision=revision)
                    )
                except Exception:
                    return cls(source, folder, folder.name, offline=True)
                if latest.commit_hash == folder.name:
                    return cls(source, folder, folder.name)
            folder = Path(hub.hf_hub_download(source, _CONFIG, revision=revision)).parent
        except Exception as error:  # The type depends on the hub's HTTP library.
            raise _unloadable(source, "configuration", error) from error
        return cls(source, folder, folder.name)

    def json(self, name: str) -> Any:
        """A JSON file's content, or None if the checkpoint is known to have no such file."""
        path = self.folder / name
        if self.commit:
            self._fetch(name, self.commit)
        try:
            return parse_json(read_text(path, encoding=None)) if path.is_file() else None
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error

    def _fetch(self, name: str, commit: str) -> None:
        """Download a file, or leave a note that the hub does not have it.

        Offline, that note tells a file that does not exist from one that was never downloaded.
        """
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        note = Path("absent", digest([self.source, commit, name]))
        if try_to_load_from_cache(self.source, name, revision=commit) is not None:
            return
        if self.offline and (cache.cache_folder() / cache.DOWNLOADS / note).exists():
            return
        try:
            hf_hub_download(self.source, name, revision=commit, local_files_only=self.offline)
        except Exception as error:
            # Behind a mirror, the 404 is only the cause of the hub's own error.
            if not _is_not_found(error) and not _is_not_found(error.__cause__):
                raise _unloadable(self.source, name, error) from error
            with suppress(OSError, InputError):
                write_text(cache.part(cache.DOWNLOADS) / note, "")

    def load(
        self, auto: Any, part: str, *, trust_remote_code: bool = False, **options: object
    ) -> Any:
        """Call `auto.from_pretrained`. In an error, `part` names what was being loaded."""
        try:
            with quiet_transformers():
                return auto.from_pretrained(
                    self.source,
                    revision=self.commit,
                    local_files_only=self.offline,
                    trust_remote_code=trust_remote_code,
                    **options,
                )
        # A damaged file raises whatever its parser raises, which may be a bare Exception.
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"'{self.source}' needs to run Python code of its own. If you trust it, set "
                    "trust_remote_code = true under [model], if its kind has that option."
                ) from error
            raise _unloadable(self.source, part, error) from error


def _is_not_found(error: BaseException | None) -> bool:
    response = getattr(error, "response", None)
    return response is not None and response.status_code == 404


def _unloadable(source: str, part: str, error: Exception) -> InputError:
    if Path(source).exists():
        advice = (
            "Check that the folder holds a whole model and its tokenizer, as save_pretrained "
            "writes them."
        )
    else:
        advice = (
            "It is not a local folder, so check the hub name, your access to it and the network. "
            "To work offline, run `biasaudit fetch` first."
        )
    cause = " ".join(str(error).split())[:300]
    return InputError(f"Cannot load the {part} of the model '{source}'. {advice} ({cause})")
