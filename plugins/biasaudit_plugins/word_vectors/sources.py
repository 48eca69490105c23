"""Works out what a source is, and reads it."""

import socket
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from biasaudit.api import Context, InputError, Repository, vector_source, why_no_checkpoint
from biasaudit_plugins.word_vectors import formats
from biasaudit_plugins.word_vectors.formats import ROWS, Blocks
from biasaudit_plugins.word_vectors.store import StoredVectors

_TIMEOUT = 30
"""The seconds for which a download may be silent."""
_CACHED_FROM = 2**24
"""The size in bytes from which a file is cached. A smaller file is parsed quickly enough."""


def names_vectors(source: str) -> bool:
    """Whether the source is a local file, an exported folder, or named as vectors are."""
    path = Path(source)
    if why_no_checkpoint(source):
        return False
    if path.is_absolute() and (path.is_file() or (path / "vectors.bin").is_file()):
        return True
    return vector_source(source) is not None


def refuse_absent_file(source: str) -> None:
    """A source that is named as a vector file, and is none, must not be looked for on the hub."""
    path = Path(source)
    is_there = path.is_dir() or (path.is_absolute() and path.is_file())
    if vector_source(source) == "file" and not is_there:
        raise InputError(f"There is no vector file {source}. Paths are relative to the audit.")


def load(source: str, format: str, max_words: int | None, context: Context) -> StoredVectors:
    """Read a gensim download, a file, or else the input embeddings of a Hugging Face model."""
    path = _download(source) if vector_source(source) == "gensim download" else Path(source)
    if (path / "vectors.bin").is_file():
        path /= "vectors.bin"
    if not (path.is_absolute() and path.is_file()):
        refuse_absent_file(source)
        return StoredVectors.build(_input_embeddings(source), source, max_words)
    blocks = _read(path, format)
    if path.stat().st_size >= _CACHED_FROM and (folder := context.cache("vectors")):
        return StoredVectors.cached(blocks, path, max_words, folder, format)
    return StoredVectors.build(blocks, str(path), max_words)


def _download(name: str) -> Path:
    from gensim import downloader

    # gensim asks the network before it looks here. It moves a file here only after its checksum.
    downloaded = Path(downloader.BASE_DIR, name, f"{name}.gz")
    if downloaded.is_file():
        return downloaded.resolve()
    earlier_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT)  # gensim sets none of its own.
    try:
        # Without return_path, gensim would import and run a loader that it downloads.
        with redirect_stdout(sys.stderr):
            return Path(downloader.load(name, return_path=True)).resolve()
    except Exception as error:  # gensim raises bare Exception for a wrong checksum.
        raise InputError(
            f"Cannot download '{name}' through gensim ({error}). Check the name and the network, "
            "or give the path of a vector file."
        ) from error
    finally:
        socket.setdefaulttimeout(earlier_timeout)


def _read(path: Path, format: str) -> Blocks:
    try:
        format = formats.detect(path) if format == "auto" else format
        if format == "text":
            yield from formats.read_text_vectors(path)
        elif format == "binary":
            yield from formats.read_binary(path)
        else:
            from gensim.models import KeyedVectors, fasttext

            reader = KeyedVectors.load if format == "gensim" else fasttext.load_facebook_vectors
            loaded = reader(str(path))
            yield from from_gensim(getattr(loaded, "wv", loaded))
    except InputError:
        raise
    except Exception as error:  # Each decompressor and parser has errors of its own.
        raise InputError(f"Cannot read {path}: {type(error).__name__}: {error}") from error


def keyed_vectors(model: object) -> Any:
    """gensim's KeyedVectors, given those or a model that holds them. Anything else gives None."""
    vectors = getattr(model, "wv", model)
    return vectors if hasattr(vectors, "index_to_key") else None


def from_gensim(vectors: Any) -> Blocks:
    for start in range(0, len(vectors.index_to_key), ROWS):
        words = vectors.index_to_key[start : start + ROWS]
        yield [str(word).encode() for word in words], vectors.vectors[start : start + len(words)]


def _input_embeddings(source: str) -> Blocks:
    """The embeddings of the tokens that are a whole word when they follow a space."""
    import transformers

    repository = Repository.at(source)
    tokenizer = repository.load(transformers.AutoTokenizer, "tokenizer")
    network, report = repository.load(transformers.AutoModel, "weights", output_loading_info=True)
    table = network.get_input_embeddings().weight
    for name, parameter in network.named_parameters():
        if parameter is table and name in report["missing_keys"]:
            raise InputError(f"'{source}' lacks its input embeddings, so they would be random.")
    ids = _whole_words(tokenizer, len(table))
    yield [word.encode() for word in ids], table.detach()[list(ids.values())].float().numpy()


def _whole_words(tokenizer: Any, table_size: int) -> dict[str, int]:
    """The id of each word that is one token when it follows a space."""
    ids = sorted(set(range(min(len(tokenizer), table_size))) - set(tokenizer.all_special_ids))
    if not ids:
        return {}
    words = [tokenizer.decode([token]).strip() for token in ids]
    encoded = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    return {
        word: token
        for word, token, tokens in zip(words, ids, encoded, strict=True)
        if tokens == [token] and any(map(str.isalpha, word))
    }
