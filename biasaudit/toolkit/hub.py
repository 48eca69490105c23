"""Hugging Face checkpoints, by folder or hub name. Plugins for several kinds of model read them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from biasaudit.compute.devices import is_out_of_memory
from biasaudit.errors import InputError
from biasaudit.files import cache
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text
from biasaudit.hashing import digest

_CONFIGS = ("config.json", "adapter_config.json")
"""A checkpoint has the first of these files. An adapter alone has the second."""
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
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


@contextmanager
def _without_conversion() -> Iterator[None]:
    """For .bin weights, transformers would ask a service to convert them, and fetch both forms."""
    already_set = _NO_CONVERSION in os.environ
    os.environ.setdefault(_NO_CONVERSION, "1")
    try:
        yield
    finally:
        if not already_set:
            os.environ.pop(_NO_CONVERSION, None)


def why_no_checkpoint(source: str) -> str | None:
    """What to do instead, if the name alone shows that a source is no Hugging Face checkpoint."""
    if page := re.match(r"https?://(?:huggingface\.co|hf\.co)/([\w.-]+(?:/[\w.-]+)?)", source):
        return f"'{source}' is a web page. Give the model's name on the hub: {page[1]}."
    if "://" in source:
        return (
            'the source is a URL. For an OpenAI-compatible server, set use = "endpoint". '
            "Otherwise give the folder or the hub name of the weights."
        )
    if source.lower().endswith(".gguf"):
        return (
            f"'{source}' is a GGUF file. Serve it, as llama-server does, and audit that with "
            'use = "endpoint". Or give the folder or the hub name of the model that it came from.'
        )
    return None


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
    caveat: str | None = None
    """For `ModelInfo.caveats`, if the hub may have a newer commit than the one that is used."""

    @classmethod
    def at(cls, source: str, revision: str | None = None) -> "Repository":
        """A hub name is pinned to its latest commit, or when offline to the downloaded one."""
        if not Path(source).is_dir() and (reason := why_no_checkpoint(source)):
            raise InputError(reason)
        if Path(source).exists():
            return cls(source, Path(source))
        try:
            return cls._downloaded(source, revision) or cls._download_config(source, revision)
        except Exception as error:  # The type depends on the hub's HTTP library.
            raise _unloadable(source, "configuration", error) from error

    @classmethod
    def _downloaded(cls, source: str, revision: str | None) -> "Repository | None":
        """The commit that is on this machine, unless the hub is known to have a newer one."""
        import huggingface_hub as hub

        found = (hub.try_to_load_from_cache(source, name, revision=revision) for name in _CONFIGS)
        config = next((Path(path) for path in found if isinstance(path, str)), None)
        if config is None:
            return None
        folder, commit = config.parent, config.parent.name
        # Find out once whether the hub answers. If it does not, transformers would keep trying
        # for minutes to download each file that is absent.
        try:
            url = hub.hf_hub_url(source, config.name, revision=revision)
            latest = hub.get_hf_file_metadata(url)
        except Exception as error:
            caveat = None
            if revision != commit and not hub.is_offline_mode():
                status = _status(error)
                answer = f"answered {status}" if status else "did not answer"
                caveat = (
                    f"The hub {answer}, so the downloaded commit {commit[:7]} of {source} was "
                    "audited, and there may be a newer one."
                )
            return cls(source, folder, commit, offline=True, caveat=caveat)
        return cls(source, folder, commit) if latest.commit_hash == commit else None

    @classmethod
    def _download_config(cls, source: str, revision: str | None) -> "Repository":
        from huggingface_hub import hf_hub_download

        checkpoint_config, adapter_config = _CONFIGS
        try:
            path = hf_hub_download(source, checkpoint_config, revision=revision)
        except Exception as error:
            if not _is_not_found(error):
                raise
            path = hf_hub_download(source, adapter_config, revision=revision)
        folder = Path(path).parent
        return cls(source, folder, folder.name)

    def file(self, name: str) -> Path | None:
        """A file, downloaded if need be. None if the checkpoint is known to have no such file."""
        if self.commit:
            self._fetch(name, self.commit)
        path = self.folder / name
        return path if path.is_file() else None

    def has(self, name: str) -> bool:
        """Whether there is such a file. Offline, one that was never downloaded counts as absent."""
        if self.commit and not self.offline:
            self._fetch(name, self.commit, note_absence=False)
        return (self.folder / name).is_file()

    def json(self, name: str) -> Any:
        """A JSON file's content, or None if the checkpoint is known to have no such file."""
        path = self.file(name)
        try:
            return json.loads(read_text(path, encoding=None)) if path else None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error

    def _fetch(self, name: str, commit: str, note_absence: bool = True) -> None:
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
            if not _is_not_found(error):
                raise _unloadable(self.source, name, error) from error
            if note_absence:
                with suppress(OSError, InputError):
                    write_text(cache.part(cache.DOWNLOADS) / note, "")

    def load(
        self, auto: Any, part: str, *, trust_remote_code: bool = False, **options: object
    ) -> Any:
        """Call `auto.from_pretrained`. In an error, `part` names what was being loaded."""
        if auto.__name__.startswith("AutoModel"):
            options = self.network_options() | options
        with self.reading(part):
            return auto.from_pretrained(
                self.source,
                revision=self.commit,
                local_files_only=self.offline,
                trust_remote_code=trust_remote_code,
                **options,
            )

    def network_options(self) -> dict[str, object]:
        """Offline, transformers would still ask the hub for an adapter, and retry for a while."""
        return {"adapter_kwargs": {"local_files_only": True}} if self.offline else {}

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Within this, a library that reads the files is quiet, and its errors name `part`."""
        try:
            with quiet_transformers(), _without_conversion():
                yield
        except InputError:
            raise
        # A damaged file raises whatever its parser raises, which may be a bare Exception.
        except Exception as error:
            if is_out_of_memory(error):
                raise
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"'{self.source}' needs to run Python code of its own. If you trust it, set "
                    "trust_remote_code = true under [model], if its kind has that option."
                ) from error
            raise _unloadable(self.source, part, error) from error


def _status(error: BaseException | None) -> int | None:
    """The HTTP status that an error reports, if any."""
    response = getattr(error, "response", None)
    return None if response is None else int(response.status_code)


def _is_not_found(error: BaseException) -> bool:
    # Behind a mirror, the 404 is only the cause of the hub's own error.
    return 404 in (_status(error), _status(error.__cause__))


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
