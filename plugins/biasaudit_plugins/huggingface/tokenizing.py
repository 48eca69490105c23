"""Turns text into tokens, and names whatever would make a score of it misleading."""

from collections.abc import Sequence
from typing import Any

from biasaudit.api import Tokens


def longest_input(network: Any, tokenizer: Any) -> int:
    """The lower of the tokenizer's limit and the network's, since either may be unset."""
    limits = [tokenizer.model_max_length]
    if (positions := getattr(network.config, "max_position_embeddings", 0) or 0) > 0:
        table = getattr(
            getattr(network.base_model, "embeddings", None), "position_embeddings", None
        )
        padding = getattr(table, "padding_idx", None)  # RoBERTa counts on from its padding index.
        limits.append(positions - (0 if padding is None else padding + 1))
    return int(min(limits))


def tokenize(network: Any, tokenizer: Any, texts: Sequence[str]) -> list[Tokens]:
    if not texts:
        return []
    limit, vocabulary = (
        longest_input(network, tokenizer),
        network.config.get_text_config().vocab_size,
    )
    reserved = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    encoded = tokenizer(
        list(texts), truncation=False, return_special_tokens_mask=True, verbose=False
    )

    def problem(text: str, ids: list[int], own: list[int]) -> str | None:
        if not text.strip() or not own:
            return "is empty"
        if len(ids) > limit:
            return f"has {len(ids):,} tokens, and the model takes {limit:,}"
        if literal := reserved.intersection(own):
            return f"holds the special token {tokenizer.convert_ids_to_tokens(min(literal))}"
        if all(each == tokenizer.unk_token_id for each in own):
            return "holds only words that the model does not know"
        if max(ids) >= vocabulary:
            return "holds a token that the tokenizer has and the model lacks"
        return None

    found = []
    rows = zip(texts, encoded["input_ids"], encoded["special_tokens_mask"], strict=True)
    for text, ids, framing in rows:
        content = tuple(position for position, added in enumerate(framing) if not added)
        found.append(Tokens(tuple(ids), content, problem(text, ids, [ids[at] for at in content])))
    return found
