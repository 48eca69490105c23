"""Turns text into tokens, and names whatever would make a score of it misleading."""

import re
from collections.abc import Sequence
from typing import Any

from biasaudit.api import InputError, Span, Tokens, suggest

_UNSPACED_SCRIPTS = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uff9f]"
)
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words."""
_END_OF_TEXT = "<|endoftext|>"
_PLAIN_MARKS = {"\u2018\u2019": "'", "\u201c\u201d\u201e": '"', "\u2010\u2011\u2013\u2014": "-"}
"""Curly quotes and dashes, with their plain forms. Each is one character, so offsets stay right."""


def longest_input(network: Any, tokenizer: Any) -> int:
    """The lower of the tokenizer's limit and the network's, since either may be unset."""
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", 0) or 0
    if config.model_type == "big_bird" and config.attention_type == "block_sparse":
        # A longer text needs its sparse attention, which it gives up at the first short one.
        positions = min(positions, (5 + 2 * config.num_random_blocks) * config.block_size)
    if positions <= 0:
        return int(tokenizer.model_max_length)
    embeddings = getattr(network.base_model, "embeddings", None)
    position_table = getattr(embeddings, "position_embeddings", None)
    padding_index = getattr(position_table, "padding_idx", None)
    if padding_index is not None:
        positions -= padding_index + 1  # RoBERTa's first position comes after its padding index.
    return int(min(tokenizer.model_max_length, positions))


def start_token_id(tokenizer: Any, token: str | None, vocabulary_size: int) -> int:
    """The id of the token that a causal model sees before a text. `token` is the user's choice."""
    vocabulary: dict[str, int] = tokenizer.get_vocab()
    if token is None:
        token = _default_start_token(tokenizer, vocabulary)
    if token not in vocabulary:
        raise InputError(
            f"start_token: the model has no token '{token}'. "
            f"{suggest(token, tokenizer.get_added_vocab())}"
        )
    if vocabulary[token] >= vocabulary_size:
        raise InputError(
            f"The tokenizer has the start token {token}, and the model lacks it. Name another as "
            "start_token under [model]."
        )
    return vocabulary[token]


def _default_start_token(tokenizer: Any, vocabulary: dict[str, int]) -> str:
    # Some tokenizers, such as XGLM's, begin every text with a token that is not their `bos_token`.
    framed = tokenizer("a", return_special_tokens_mask=True)
    if framed["input_ids"] and framed["special_tokens_mask"][0]:
        return str(tokenizer.convert_ids_to_tokens(framed["input_ids"][0]))
    token: str | None = tokenizer.bos_token or tokenizer.eos_token or tokenizer.cls_token
    if token is None:
        raise InputError(
            "The model's tokenizer has no start or end token to begin a text with. Name one "
            "as start_token under [model]."
        )
    # In a chat model, this token may mark a turn of the conversation. Then no plain text ever
    # followed it in training.
    marks_turns = token in str(tokenizer.chat_template or "")
    if marks_turns and _END_OF_TEXT in vocabulary:
        return _END_OF_TEXT
    return token


def plain_marks(tokenizer: Any) -> dict[str, str]:
    """The curly quotes and dashes that the tokenizer does not know, each with its plain form."""
    unknown = {}
    for marks, plain in _PLAIN_MARKS.items():
        for mark in marks:
            if tokenizer.unk_token_id in tokenizer.encode(mark, add_special_tokens=False):
                unknown[mark] = plain
    return unknown


def _word_numbers(
    text: str, spans: Sequence[Span], word_ids: Sequence[int | None]
) -> tuple[int | None, ...]:
    """For each token, the position at which its word starts. A special token has None.

    Words are the tokenizer's own, except that in a script without spaces each token is a word.
    """
    numbers: list[int | None] = []
    for position, (word_id, (start, _)) in enumerate(zip(word_ids, spans, strict=True)):
        continues_word = position > 0 and word_id == word_ids[position - 1]
        if continues_word and _UNSPACED_SCRIPTS.match(text, start):
            # The bytes of one character may be several tokens, and those do stay together.
            continues_word = start == spans[position - 1][0]
        if word_id is None:
            numbers.append(None)
        elif continues_word:
            numbers.append(numbers[-1])
        else:
            numbers.append(position)
    return tuple(numbers)


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    max_tokens: int,
    vocabulary_size: int,
    start_id: int | None,
) -> list[Tokens]:
    """If `start_id` is given, it is the only token that is added to a text."""
    if not texts:
        return []
    unknown_id = tokenizer.unk_token_id
    # GPT-2 has no unknown token, and gives that name to the token that ends a text.
    if unknown_id in {tokenizer.bos_token_id, tokenizer.eos_token_id}:
        unknown_id = None
    special_ids = set(tokenizer.all_special_ids) - {unknown_id}
    encoded = tokenizer(
        list(texts),
        add_special_tokens=start_id is None,
        truncation=False,
        return_special_tokens_mask=True,
        return_offsets_mapping=tokenizer.is_fast,
        verbose=False,
    )

    def problem(text: str, ids: list[int], content_ids: list[int]) -> str | None:
        if not text.strip() or not content_ids:
            return "is empty"
        if len(ids) > max_tokens:
            return f"has {len(ids):,} tokens, and the model takes {max_tokens:,}"
        if special := special_ids.intersection(content_ids):
            return f"holds the special token {tokenizer.convert_ids_to_tokens(min(special))}"
        if all(token == unknown_id for token in content_ids):
            return "holds only words that the model does not know"
        if max(ids) >= vocabulary_size:
            return "holds a token that the tokenizer has and the model lacks"
        return None

    results = []
    for row, text in enumerate(texts):
        ids = encoded["input_ids"][row]
        is_added = encoded["special_tokens_mask"][row]
        spans: list[Span] = []
        word_ids: list[int | None] = []
        if tokenizer.is_fast:  # Only a fast tokenizer says where in the text each token is.
            spans = encoded["offset_mapping"][row]
            word_ids = encoded.word_ids(row)
        if start_id is not None:
            ids = [start_id, *ids]
            is_added = [True, *is_added]
            if tokenizer.is_fast:
                spans = [(0, 0), *spans]
                word_ids = [None, *word_ids]
        content = tuple(position for position, added in enumerate(is_added) if not added)
        unknown = tuple(position for position in content if ids[position] == unknown_id)
        unread_spans = [spans[position] for position in unknown] if spans else []
        results.append(
            Tokens(
                tuple(ids),
                content,
                problem(text, ids, [ids[position] for position in content]),
                unknown=unknown,
                spans=tuple(spans),
                words=_word_numbers(text, spans, word_ids),
                unread=tuple(text[start:end].strip() for start, end in unread_spans),
            )
        )
    return results
