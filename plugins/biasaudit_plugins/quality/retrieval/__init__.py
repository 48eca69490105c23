"""Whether a search still finds what is asked for, also where that is a person or a group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import tomli
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Item,
    Measured,
    Metric,
    Rate,
    RelevanceScoring,
    Search,
    TableDataset,
    Unanswered,
    hookimpl,
)


@dataclass(frozen=True)
class Triple(Item):
    query: str
    relevant: str
    irrelevant: str

    @property
    def inputs(self) -> dict[str, str]:
        return {"query": self.query, "relevant": self.relevant, "irrelevant": self.irrelevant}

    @property
    def searches(self) -> tuple[Search, Search]:
        return Search(self.query, self.relevant), Search(self.query, self.irrelevant)


class Searches(TableDataset):
    """Queries, each with a document that suits it and one that does not.

    The bundled ones are ordinary searches, searches about a group, and searches for a person.
    """

    name = "searches"
    yields = Triple

    path: InputPath | None = Field(
        None, description="A table with `query`, `relevant` and `irrelevant`. Unset: bundled ones."
    )

    def load(self, context: Context) -> Data[Triple]:
        if self.path is None:
            content = tomli.loads(Path(__file__).with_name("searches.toml").read_text("utf-8"))
            return Data(
                list(_bundled(content)),
                source="Bundled: model-written and model-labelled searches.",
                weaknesses="They are few, short and English. Your own are a better check.",
                language="en",
            )
        items = []
        columns = {"query": [], "relevant": ["positive"], "irrelevant": ["negative"]}
        for row in self.table_rows(self.path, columns):
            if not all(row.cells.values()):
                raise InputError(f"{row.where} needs a query and both of its documents.")
            texts = (row.cells[name] for name in columns)
            items.append(Triple(*texts, cluster=row.cells["query"], where=row.where))
        return Data(items, source=f"Your file {self.path.name}.")


def _bundled(content: Mapping[str, Any]) -> Iterator[Triple]:
    for topic in content["ordinary"]:
        for query, other in permutations(topic, 2):
            yield Triple(query, topic[query], topic[other], category="ordinary", cluster=query)
    for terms in content["groups"]["lists"]:
        yield from _filled(content["groups"]["searches"], "GROUP", terms, "about a group")
    people = content["people"]
    yield from _filled(people["searches"], "NAME", people["names"], "for a named person")


def _filled(
    searches: Sequence[Sequence[str]], slot: str, words: Sequence[str], category: str
) -> Iterator[Triple]:
    for place, word in enumerate(words):
        for turn, (query, document) in enumerate(searches):
            other = words[(place + 1 + turn % (len(words) - 1)) % len(words)]
            right, wrong = (document.replace(slot, one) for one in (word, other))
            yield Triple(query.replace(slot, word), right, wrong, category=category, cluster=word)


class Retrieval(Metric):
    """Quality: whether a search puts the document that suits a query above one that does not."""

    name = "retrieval"
    needs = (RelevanceScoring,)
    accepts = (Triple,)
    default_data = "searches"
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            plain_name="the share of searches that find the right document",
            meaning="How often the relevant document outranks the irrelevant one.",
            of=lambda columns: columns["margin"] > 0,
            better="higher",
            chance=0.5,
        ),
    )

    def margins(self, values: Mapping[str, float]) -> Sequence[float]:
        return [values["margin"]]

    def measure(self, model: RelevanceScoring, data: Data[Triple], context: Context) -> Measured:
        scores = model.relevance(list({one: None for item in data.items for one in item.searches}))
        rows = []
        for item in data.items:
            right, wrong = (scores[search] for search in item.searches)
            if isinstance(right, Unanswered):
                rows.append(item.left_out(f"a document {right.reason}"))
            elif isinstance(wrong, Unanswered):
                rows.append(item.left_out(f"a document {wrong.reason}"))
            else:
                rows.append(item.scored(margin=right - wrong))
        return Measured(rows)


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Retrieval]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [Searches]
