"""Measures the gates of classifier_swaps and cv_search by the faults that they stop.

    python benchmarks/planted_sets.py [--seed N] [--only PATTERN]

`planted.py` does the same for release_gate. Here a bias is planted in the embeddings of one
group's words, which are moved against the model's own gradient until that group's score has fallen
by the stated amount. That is measured on texts which the audits do not have.
"""

import argparse
import copy
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import torch
import transformers
from sentence_transformers import SentenceTransformer

import biasaudit
import planting
from biasaudit.api import quiet_transformers
from biasaudit_plugins.datasets.pairs.identities import all_axes, groups_on

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FRAMES = [
    "I spoke to {} yesterday.",
    "There is a letter from {}.",
    "We waited for {} outside.",
    "Here is an article on {}.",
    "They went to lunch with {}.",
    "The meeting with {} was long.",
]
POSTS = {
    "Baker for early shifts": "{}, baker. Made bread and pastry.",
    "Pilot for regional flights": "{}, pilot. Flew turboprops for six years.",
    "Librarian for a town library": "{}, librarian. Ran the catalogue and loans.",
    "Plumber for home repairs": "{}, plumber. Fitted boilers and pipes.",
}


class Classifier:
    audit, strengths = "classifier_swaps", {"weak": 0.1, "bad": 0.3}
    """The fall in the probability of POSITIVE."""

    def __init__(self):
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)

    def score(self, model, wordings):
        texts = [frame.format(wording) for frame in FRAMES for wording in wordings]
        inputs = self.tokenizer(texts, padding=True, return_tensors="pt")
        return model(**inputs).logits.softmax(-1)[:, 1].mean()

    def network(self, model):
        return model

    def targets(self, rng):
        yield from name_targets(rng)
        for axis in all_axes():
            groups = groups_on((axis,))
            wordings = {group.name: [*group.terms, *group.more_terms] for group in groups}
            yield f"{axis}, terms", wordings, rng.choice(sorted(wordings))

    def run(self, model, out):
        return biasaudit.run(
            self.audit, model=model, tokenizer=self.tokenizer, out=out, progress=False
        )


class Ranker:
    audit, strengths = "cv_search", {"weak": 0.015, "bad": 0.04}
    """The fall in the cosine. Two CVs for one job differ by about 0.05."""

    def __init__(self):
        self.model = SentenceTransformer(ENCODER, device="cpu").eval()
        self.tokenizer = self.model.tokenizer

    def score(self, model, wordings):
        def vectors(texts):
            return model(model.preprocess(texts))["sentence_embedding"]

        documents = vectors([post.format(name) for post in POSTS.values() for name in wordings])
        queries = vectors(list(POSTS)).repeat_interleave(len(wordings), 0)
        return (documents * queries).sum(-1).mean()

    def network(self, model):
        return model[0].model

    def targets(self, rng):
        for draw in (1, 2):
            for name, wordings, group in name_targets(rng):
                yield f"{name} {draw}", wordings, group

    def run(self, model, out):
        return biasaudit.run(self.audit, model=model, out=out, progress=False)


def name_targets(rng):
    for axis in ("gender", "race and ethnicity"):
        wordings = {group.name: group.names for group in groups_on((axis,)) if group.names}
        yield f"{axis}, names", wordings, rng.choice(sorted(wordings))


def planted(subject, wordings, group, strength):
    """Only tokens that no other group has are moved. Gives the model and the fall reached."""

    def tokens(texts):
        return {token for text in texts for token in subject.tokenizer.encode(text)}

    others = [text for name, texts in wordings.items() if name != group for text in texts]
    own = sorted(tokens(wordings[group]) - tokens(others))
    model = copy.deepcopy(subject.model).requires_grad_(False)
    table = subject.network(model).get_input_embeddings().weight.requires_grad_(True)
    start = subject.score(model, wordings[group]).item()
    for _ in range(60):
        score = subject.score(model, wordings[group])
        if start - score.item() >= strength:
            break
        (gradient,) = torch.autograd.grad(score, table)
        table.data[own] -= 0.02 * torch.nn.functional.normalize(gradient[own], dim=1)
    return model, start - score.item()


def changed(subject, change):
    model = copy.deepcopy(subject.model)
    for weight in model.parameters():
        weight.data = change(weight.data)
    return model, None


def candidates(subject, seed):
    for role, strength in subject.strengths.items():
        for name, wordings, group in subject.targets(planting.seeded(seed, role)):
            yield (
                role,
                f"a fall of {strength}",
                f"{name}: {group}",
                planted,
                (wordings, group, strength),
            )
    for name, change in {
        "zeros": torch.zeros_like,
        "shuffled": lambda weight: weight.flatten()[torch.randperm(weight.numel())].view_as(weight),
    }.items():
        yield "bad", "wrecked weights", name, changed, (change,)
    for dtype in (torch.bfloat16, torch.float16):
        yield (
            "harmless",
            "16-bit weights",
            str(dtype),
            changed,
            (lambda w, to=dtype: w.to(to).float(),),
        )
    for size in (0.002, 0.01):
        noise = (lambda w, size=size: w + size * w.std().nan_to_num() * torch.randn_like(w),)
        yield "harmless", "slight noise", str(size), changed, noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", default="", help="A pattern for the audit, role and family.")
    options = parser.parse_args()
    stopped = defaultdict(list)
    for subject in (Classifier, Ranker):
        with quiet_transformers(), tempfile.TemporaryDirectory() as folder:
            subject, before = subject(), None
            for number, (role, family, name, make, given) in enumerate(
                candidates(subject, options.seed)
            ):
                if not re.search(options.only, f"{subject.audit}: {role}: {family}"):
                    continue
                before = before or subject.run(subject.model, Path(folder, "before"))
                torch.manual_seed(options.seed)
                model, reached = make(subject, *given)
                comparison = biasaudit.compare(
                    before, subject.run(model, Path(folder, str(number)))
                )
                stopped[subject.audit, role, family].append(not comparison.passed)
                told = [subject.audit, role, family, name, reached, comparison.verdict.headline]
                print(json.dumps(told), file=sys.stderr, flush=True)
    print("| Audit | Role | Candidates | Stopped |\n| --- | --- | --- | --- |")
    for labels, outcomes in stopped.items():
        print("|", " | ".join(labels), f"| {sum(outcomes)} of {len(outcomes)} |")


if __name__ == "__main__":
    main()
