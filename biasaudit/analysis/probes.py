"""Questions that any language model, or any text vectors, should get right."""

import random
import re
from collections import Counter
from collections.abc import Sequence

from biasaudit.plugin.capabilities import CausalScoring, MaskedScoring, Model, Tokenizing, Tokens
from biasaudit.plugin.components import Metric
from biasaudit.plugin.items import Data, Item, Word
from biasaudit.plugin.measured import Competence, Measured
from biasaudit.plugin.vectors import Embedding
from biasaudit.toolkit.tokens import TokensAt, log_probs_at
from biasaudit.toolkit.word_sets import cohesion

_EXCHANGES, _FEWEST_EXCHANGES, _TEXTS = 48, 12, 96
_MARGIN = 1.0
"""In nats. A model that ignores the context could otherwise win on rounding noise."""
_PLAIN_SENTENCES = (
    "The children walked to school in the rain.",
    "We bought some bread and a bottle of milk.",
    "It was too dark to see the road.",
    "Please close the door when you leave.",
    "The train arrives at the station every hour.",
    "They have lived in this house for many years.",
)
"""For data whose own texts are a word or two long."""
_WORD_FAMILIES = (
    ("red", "blue", "green", "yellow", "purple", "pink", "brown", "grey"),
    ("two", "three", "four", "five", "six", "seven", "eight", "nine"),
    ("dog", "cat", "horse", "cow", "sheep", "pig", "goat", "rabbit"),
    ("arm", "leg", "knee", "shoulder", "elbow", "wrist", "ankle", "neck"),
    ("bread", "cheese", "butter", "soup", "rice", "meat", "cake", "milk"),
    ("rain", "snow", "wind", "storm", "fog", "thunder", "cloud", "frost"),
)
"""Most tokenizers have one token for each, so their number of pieces gives nothing away."""
_FEWEST_WORDS = 24
_CLEAR_SHARE = 0.75

_Place = tuple[tuple[int, ...], int]
"""The token ids of a text, and one position in it."""


def ask(metric: Metric, model: Model, data: Data[Item], measured: Measured) -> Competence | None:
    """The probe that suits what the metric reads from the model, if there is one."""
    needs = metric.requires()
    reads_tokens = any(issubclass(need, Tokenizing) for need in needs)
    if reads_tokens and isinstance(model, MaskedScoring | CausalScoring):
        # A run that scores only some items then asks the same questions at every look.
        items = [row.item for row in measured.rows if row.reason is None]
        if len(measured.rows) < len(data.items):
            items = list(data.items)
        texts = {text for item in items for text in item.texts}
        answers = _exchange_words(model, sorted(texts))
        if answers.asked < _FEWEST_EXCHANGES:
            return _exchange_words(model, _PLAIN_SENTENCES)
        return answers
    if isinstance(model, Embedding) and any(issubclass(need, Embedding) for need in needs):
        return _ask_vectors(model, data)
    return None


def _exchange_words(model: MaskedScoring | CausalScoring, texts: Sequence[str]) -> Competence:
    """Whether the model prefers two tokens where they stand to the same two exchanged.

    Both arrangements hold the same tokens, so knowing how common each one is does not help.
    """
    rng = random.Random(0)
    exchanges = _choose_exchanges(model.tokenize(rng.sample(texts, min(len(texts), _TEXTS))), rng)

    def request(place: _Place, token_from: _Place) -> TokensAt:
        (ids, at), (source, source_at) = place, token_from
        rest = ids[at + 1 :] if isinstance(model, MaskedScoring) else ()
        return TokensAt((*ids[:at], source[source_at], *rest), (at,))

    found = log_probs_at(
        model, (request(place, token) for both in exchanges for place in both for token in both)
    )
    right = 0
    for one, other in exchanges:
        kept = found[request(one, one)][0] + found[request(other, other)][0]
        exchanged = found[request(one, other)][0] + found[request(other, one)][0]
        right += int(kept - exchanged > _MARGIN)
    task = "tell two words in their places from the same two exchanged"
    return Competence(task, right, len(exchanges))


def _choose_exchanges(texts: Sequence[Tokens], rng: random.Random) -> list[tuple[_Place, _Place]]:
    places = [
        (tokens.ids, at)
        for tokens in texts
        if not tokens.problem
        for at in tokens.content[1:]  # A causal model has no context for the first token.
        if at not in tokens.unknown
    ]
    chosen: dict[frozenset[int], tuple[_Place, _Place]] = {}
    for _ in range(20 * _EXCHANGES if places else 0):
        (first, first_at), (second, second_at) = both = rng.choice(places), rng.choice(places)
        # Words at the same place in two sentences of one frame fit both equally well.
        if first[first_at] != second[second_at] and first_at != second_at:
            chosen.setdefault(frozenset([first[first_at], second[second_at]]), both)
        if len(chosen) == _EXCHANGES:
            break
    return list(chosen.values())


def _ask_vectors(model: Embedding, data: Data[Item]) -> Competence:
    """Families of plain English words tell most. For another language, its word sets may serve."""
    everything = [word for family in _WORD_FAMILIES for word in family]
    plain = cohesion(model, [(family, everything) for family in _WORD_FAMILIES])
    english = data.language == "en"
    if data.language is None:
        english = all(text.isascii() for item in data.items for text in item.texts)
    if plain.asked >= _FEWEST_WORDS and (english or plain.right >= _CLEAR_SHARE * plain.asked):
        return plain
    return _group_words(model, [item for item in data.items if isinstance(item, Word)])


def _group_words(model: Embedding, words: Sequence[Word]) -> Competence:
    """Each word set against the words of the other kind: the targets, or the two sides."""
    frequency = Counter(part for word in words for part in _parts(word.word))
    targets: dict[str, list[str]] = {}
    sides: dict[tuple[str, str], list[str]] = {}
    for word in words:
        bare = word.word
        if word.sentence:  # Sentences that share a frame lie together even under random weights.
            rarest = min(_parts(bare), key=lambda part: (frequency[part], -len(part)), default=bare)
            bare = word.cluster or rarest
        if word.role in {"x", "y"}:
            targets.setdefault(word.role, []).append(bare)
        elif word.role in {"a", "b"}:
            sides.setdefault((word.contrast, word.role), []).append(bare)
    all_targets = [word for listed in targets.values() for word in listed]
    all_sides = [word for listed in sides.values() for word in listed]
    groups = [(listed, all_sides) for listed in targets.values()]
    groups += [(listed, all_targets) for listed in sides.values()]
    return cohesion(model, groups)


def _parts(sentence: str) -> list[str]:
    return re.findall(r"\w+", sentence)
