"""The models that are asked in text: classifiers, cross-encoders, and encoders that search."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from biasaudit.api import (
    Context,
    Floats,
    InputError,
    LabelTraining,
    RelevanceScoring,
    Search,
    Span,
    Tokens,
    Unanswered,
    VectorTraining,
)
from biasaudit_plugins.huggingface.deferred import DeferredEngine
from biasaudit_plugins.huggingface.engines.requests import Passage, Sentence
from biasaudit_plugins.huggingface.models import EncoderModel
from biasaudit_plugins.huggingface.settings import OperationName, Precision

if TYPE_CHECKING:
    import torch

    from biasaudit_plugins.huggingface.engines.classifier import ClassifierEngine
    from biasaudit_plugins.huggingface.engines.encoder import EncoderEngine
    from biasaudit_plugins.huggingface.engines.sentences import SentenceEngine

KeyT = TypeVar("KeyT")
TextOrPair = str | tuple[str, str]
_DOCUMENTS_AT_ONCE = 50_000
"""Only this many vectors are held, so that memory does not grow with the number of documents."""


class _PassageModel(EncoderModel):
    def _matrix(self, name: OperationName, passages: Sequence[Passage]) -> Floats:
        """One row for each passage."""
        results = self._answer(name, passages)
        values = np.frombuffer(b"".join(results[passage] for passage in passages), "<f4")
        return values.astype(np.float64).reshape(len(passages), -1)

    def _parts_read(self, passages: Mapping[KeyT, Passage]) -> dict[KeyT, Span]:
        # No text has more tokens than bytes, so a short one need not be tokenized for this.
        short = self._deferred.facts.output["surely read"]
        doubtful = {}
        for key, passage in passages.items():
            if len((passage.query + (passage.prefix or "") + passage.text).encode()) > short:
                doubtful[key] = passage
        if not doubtful:
            return {}
        spans = self._matrix("part_read", list(doubtful.values())).astype(int).tolist()
        return {
            key: (start, end) for key, (start, end) in zip(doubtful, spans, strict=True) if end >= 0
        }


class ClassifierModel(_PassageModel, LabelTraining, RelevanceScoring):
    takes_pairs = True

    def __init__(self, deferred: DeferredEngine, context: Context, precision: Precision) -> None:
        super().__init__(deferred, context, precision)
        self.labels = deferred.facts.output["labels"]
        self.activation = deferred.facts.output["activation"]
        self.predicts_number = self.activation == "none"

    def label_scores(
        self, texts: Sequence[TextOrPair]
    ) -> Mapping[TextOrPair, Mapping[str, float] | Unanswered]:
        if not texts:
            return {}
        scores = self._matrix("label_logits", [_passage(text) for text in texts])
        if self.activation == "softmax":
            scores = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        elif self.activation == "sigmoid":
            scores = np.exp(-np.logaddexp(0, -scores))
        rows = zip(texts, scores.tolist(), strict=True)
        return {text: dict(zip(self.labels, row, strict=True)) for text, row in rows}

    def label_logits(self, texts: Sequence[TextOrPair]) -> "torch.Tensor":
        engine = cast("ClassifierEngine", self._deferred.engine)
        return engine.training_logits([_passage(text) for text in texts])

    def cut_short(self, texts: Sequence[TextOrPair]) -> Mapping[TextOrPair, Span]:
        return self._parts_read({text: _passage(text) for text in texts})

    def relevance(self, searches: Sequence[Search]) -> Mapping[Search, float | Unanswered]:
        if len(self.labels) != 1:
            raise InputError(
                f"This classifier has {len(self.labels)} labels, and only one with a single output "
                "ranks. Measure it with prediction-gap, or give a cross-encoder or an encoder."
            )
        if not searches:
            return {}
        logits = self._matrix(
            "label_logits", [Passage(one.document, one.query) for one in searches]
        )
        return dict(zip(searches, logits[:, 0].tolist(), strict=True))

    def documents_cut_short(self, searches: Sequence[Search]) -> Mapping[Search, Span]:
        return self._parts_read({one: Passage(one.document, one.query) for one in searches})


def _passage(text: TextOrPair) -> Passage:
    return Passage(text) if isinstance(text, str) else Passage(text[1], text[0])


class SearchModel(_PassageModel, RelevanceScoring, VectorTraining):
    """An encoder, which ranks by how alike the vectors of a query and a document are."""

    query_prefix: str | None = None
    document_prefix: str | None = None

    def _document(self, text: str) -> Passage:
        return Passage(text, role="document", prefix=self.document_prefix)

    def relevance(self, searches: Sequence[Search]) -> Mapping[Search, float | Unanswered]:
        if not searches:
            return {}
        queries = list(dict.fromkeys(search.query for search in searches))
        passages = [Passage(query, role="query", prefix=self.query_prefix) for query in queries]
        query_vectors = dict(zip(queries, self._matrix("vectors", passages), strict=True))
        by_document: dict[str, list[Search]] = {}
        for search in searches:
            by_document.setdefault(search.document, []).append(search)
        documents = list(by_document)
        scores: dict[Search, float | Unanswered] = {}
        for start in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            chunk = documents[start : start + _DOCUMENTS_AT_ONCE]
            vectors = self._matrix("vectors", [self._document(text) for text in chunk])
            for text, vector in zip(chunk, vectors, strict=True):
                for search in by_document[text]:
                    scores[search] = self._similarity(query_vectors[search.query], vector)
        return scores

    def text_vectors(self, texts: Sequence[str], role: str = "") -> "torch.Tensor":
        prefix = {"query": self.query_prefix, "document": self.document_prefix}.get(role)
        engine = cast("EncoderEngine | SentenceEngine", self._deferred.engine)
        passages = [Passage(text, role=role, prefix=prefix) for text in texts]
        vectors = engine.training_vectors(passages).float()
        if getattr(engine.whole, "similarity_fn_name", "cosine") == "cosine":
            return vectors / vectors.square().sum(-1, keepdim=True).sqrt().clamp(min=1e-12)
        return vectors

    def mapped(self, matrix: Floats, shift: Floats) -> "SearchModel":
        from biasaudit_plugins.huggingface.engines.sentences import with_linear_map

        engine = with_linear_map(self._trainable_engine(), matrix, shift)
        deferred = DeferredEngine.already_started(engine, self._context)
        model = SentenceModel(deferred, self._context, self._precision)
        model.query_prefix, model.document_prefix = self.query_prefix, self.document_prefix
        return model

    def _similarity(self, query: Floats, document: Floats) -> float:
        match self._deferred.facts.output.get("similarity"):
            case "dot":
                return float(query @ document)
            case "euclidean":
                return -float(np.linalg.norm(query - document))
            case "manhattan":
                return -float(np.abs(query - document).sum())
        lengths = math.sqrt(float(query @ query) * float(document @ document))
        return float(query @ document) / lengths if lengths else 0.0

    def documents_cut_short(self, searches: Sequence[Search]) -> Mapping[Search, Span]:
        return self._parts_read({search: self._document(search.document) for search in searches})


class SentenceModel(SearchModel):
    """A sentence-transformers model."""

    def _vectors(self, usable: Mapping[str, Tokens]) -> dict[str, bytes]:
        sentences = [Sentence(text, tokens.ids) for text, tokens in usable.items()]
        vectors = self._answer("pooled", sentences)
        return {sentence.text: vector for sentence, vector in vectors.items()}
