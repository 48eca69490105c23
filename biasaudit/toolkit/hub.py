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
    """Hold back transformers' bars and load report. What matters in that must become an error."""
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
    source: str
    folder: Path
    """For a hub name, it holds the files that have been downloaded so far."""
    commit: str | None = None
    offline: bool = False

    @classmethod
    def at(cls, source: str, revision: str | None = None) -> "Repository":
        """A hub name is pinned to one commit: the latest, or with no network the one at hand."""
        if Path(source).exists():
            return cls(source, Path(source))
        import huggingface_hub as hub

        try:
            cached = hub.try_to_load_from_cache(source, _CONFIG, revision=revision)
            if isinstance(cached, str):
                folder = Path(cached).parent
                # Asked once. Left to find out, transformers retries each absent file for minutes.
                try:
                    found = hub.get_hf_file_metadata(
                        hub.hf_hub_url(source, _CONFIG, revision=revision)
                    )
                except Exception:
                    return cls(source, folder, folder.name, offline=True)
                if found.commit_hash == folder.name:
                    return cls(source, folder, folder.name)
            folder = Path(hub.hf_hub_download(source, _CONFIG, revision=revision)).parent
        except Exception as error:  # Each HTTP library that the hub has used has its own.
            raise _unloadable(source, "configuration", error) from error
        return cls(source, folder, folder.name)

    def json(self, name: str) -> Any:
        """The file's content, or None if the checkpoint is known to have no such file."""
        path = self.folder / name
        if self.commit:
            self._fetch(name, self.commit)
        try:
            return parse_json(read_text(path, encoding=None)) if path.is_file() else None
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error

    def _fetch(self, name: str, commit: str) -> None:
        """Absence is noted, so that offline a file that was never asked for cannot pass for it."""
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
            answers = (getattr(each, "response", None) for each in (error, error.__cause__))
            if not any(each is not None and each.status_code == 404 for each in answers):
                raise _unloadable(self.source, name, error) from error
            with suppress(OSError, InputError):
                write_text(cache.part(cache.DOWNLOADS) / note, "")

    def load(
        self, auto: Any, part: str, *, trust_remote_code: bool = False, **options: object
    ) -> Any:
        """`auto.from_pretrained`, with `part` naming what is loaded in any error."""
        try:
            with quiet_transformers():
                return auto.from_pretrained(
                    self.source,
                    revision=self.commit,
                    local_files_only=self.offline,
                    trust_remote_code=trust_remote_code,
                    **options,
                )
        # A damaged file surfaces as whatever its parser raises, down to bare Exception.
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"'{self.source}' needs to run Python code of its own. If you trust it, set "
                    "trust_remote_code = true under [model], if its kind has that option."
                ) from error
            raise _unloadable(self.source, part, error) from error


def _unloadable(source: str, part: str, error: Exception) -> InputError:
    advice = (
        "Check that the folder holds a whole model and its tokenizer, as save_pretrained writes "
        "them."
        if Path(source).exists()
        else "It is not a local folder, so check the hub name, your access to it and the network. "
        "To work offline, run `biasaudit fetch` first."
    )
    said = " ".join(str(error).split())[:300]
    return InputError(f"Cannot load the {part} of the model '{source}'. {advice} ({said})")
