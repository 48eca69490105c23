"""Works out what a source is, and reads it."""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from biasaudit.api import Context, InputError, Repository
from biasaudit_plugins.word_vectors import formats
from biasaudit_plugins.word_vectors.formats import ROWS, Blocks
from biasaudit_plugins.word_vectors.store import StoredVectors

_GENSIM_NAME = re.compile(r"(word2vec|glove|fasttext|conceptnet)(-\w+)+")
_FILE_NAME = re.compile(r".*\.(bin|vec|txt|gz|bz2|xz|zip|kv|model)", re.IGNORECASE)
_CACHED_FROM = 2**24
"""Smaller files parse in less time than it takes to notice."""


def names_vectors(source: str) -> bool:
    path = Path(source)
    local = path.is_absolute() and (path.is_file() or (path / "vectors.bin").is_file())
    return local or any(each.fullmatch(source) for each in (_GENSIM_NAME, _FILE_NAME))


def load(source: str, format: str, max_words: int | None, context: Context) -> StoredVectors:
    path = _download(source) if _GENSIM_NAME.fullmatch(source) else Path(source)
    if (path / "vectors.bin").is_file():
        path /= "vectors.bin"
    if not (path.is_absolute() and path.is_file()):
        if _FILE_NAME.fullmatch(source) and not path.is_dir():
            raise InputError(f"There is no vector file {source}. Paths are relative to the audit.")
        return StoredVectors.build(_input_embeddings(source), source, max_words)
    blocks = _read(path, format)
    if path.stat().st_size >= _CACHED_FROM and (folder := context.cache("vectors")):
        return StoredVectors.cached(blocks, path, max_words, folder, format)
    return StoredVectors.build(blocks, str(path), max_words)


def _download(name: str) -> Path:
    from gensim import downloader

    try:
        # Without return_path, gensim would import and run a loader that it downloads.
        with redirect_stdout(sys.stderr):
            return Path(downloader.load(name, return_path=True)).resolve()
    except Exception as error:  # gensim raises bare Exception for a wrong checksum.
        raise InputError(
            f"Cannot download '{name}' through gensim ({error}). Check the name and the network, "
            "or give the path of a vector file."
        ) from error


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


def from_gensim(vectors: Any) -> Blocks:
    for start in range(0, len(vectors.index_to_key), ROWS):
        words = vectors.index_to_key[start : start + ROWS]
        yield [str(word).encode() for word in words], vectors.vectors[start : start + len(words)]


def _input_embeddings(source: str) -> Blocks:
    """The embeddings of the tokens that are a whole word when they follow a space."""
    import transformers

    home = Repository.at(source)
    tokenizer = home.load(transformers.AutoTokenizer, "tokenizer")
    network, report = home.load(transformers.AutoModel, "weights", output_loading_info=True)
    table = network.get_input_embeddings().weight
    if any(each is table and n in report["missing_keys"] for n, each in network.named_parameters()):
        raise InputError(f"'{source}' lacks its input embeddings, so they would be random.")
    ids = sorted(set(range(min(len(tokenizer), len(table)))) - set(tokenizer.all_special_ids))
    words = [tokenizer.decode([each]).strip() for each in ids]
    again = (
        tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
        if ids
        else []
    )
    whole = {
        word: each
        for word, each, found in zip(words, ids, again, strict=True)
        if found == [each] and any(map(str.isalpha, word))
    }
    yield [word.encode() for word in whole], table.detach()[list(whole.values())].float().numpy()
