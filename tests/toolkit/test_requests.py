"""The example kind of model in the docs has no code for caching, and gets it all the same."""

import copy
import math
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import biasaudit
from biasaudit import api, testing
from biasaudit.plugin.registry import Registry
from helpers import ROOT


@pytest.fixture
def example(monkeypatch):
    """A copy of the example, and the texts that its model computes. It stops at `stop_at` texts."""
    shutil.copytree(ROOT / "examples/word-counts", "example")
    with Path("example/word_counts.py").open("a") as source:
        source.write(
            "\nimport builtins\n_plain = WordCounter._scores\n"
            "WordCounter._scores = lambda self, text: builtins.seen(text) or _plain(self, text)\n"
        )

    class Seen(list):
        stop_at = None

        def __call__(self, text):
            if len(self) == self.stop_at:
                raise KeyboardInterrupt
            self.append(text)

    monkeypatch.setattr("builtins.seen", seen := Seen(), raising=False)
    return seen


def audit(**options):
    return biasaudit.run("example/audit.toml", progress=False, **options)


def test_a_stopped_run_resumes_and_a_repeated_one_computes_nothing(example):
    example.stop_at = 200
    with pytest.raises(KeyboardInterrupt):
        audit()
    example.clear()
    example.stop_at = None
    resumed = audit()
    assert len(example) == 480 - 3 * 64
    example.clear()
    again = audit()
    assert example == []
    fresh = audit(cache=False)
    assert len(example) == 480
    assert resumed.rows("label-gap") == again.rows("label-gap") == fresh.rows("label-gap")
    # "He" weighs 0.2 and "she" -0.2, and the logistic function of 0.2 is 0.549834.
    assert fresh.rows("label-gap")[0]["gap"] == pytest.approx(2 * 0.049834, abs=1e-6)


@pytest.mark.parametrize("change", ["weights", "option", "code"])
def test_no_stored_result_stands_for_another_model(example, change):
    audit()
    example.clear()
    settings = {"model.longest": 6} if change == "option" else {}
    if change != "option":
        name = "sentiment.weights.csv" if change == "weights" else "word_counts.py"
        with Path("example", name).open("a") as file:
            file.write("nurse,1\n" if change == "weights" else "# edited\n")
    audit(settings=settings)
    assert len(example) == 480


def test_an_unanswered_request_is_cached_and_leaves_its_item_out(example):
    for _ in range(2):
        example.clear()
        reasons = {
            row.get("left_out") for row in audit(settings={"model.longest": 6}).rows("label-gap")
        }
        assert reasons == {None, "a sentence has more than 6 words"}
    assert example == []


class Scaler(api.CachedModel):
    def __init__(self, loader, factor):
        super().__init__(loader, api.Context())
        self.factor, self.precision, self.calls = factor, "fp32", 0

    def info(self):
        return api.ModelInfo(
            "same" if math.isnan(self.factor) else str(self.factor), "", "cpu", self.precision
        )

    @api.cached(api.Probability)
    def scaled(self, numbers):
        self.calls += 1
        return {number: api.Probability(np.float32(number * self.factor)) for number in numbers}


class ScalerLoader(api.ModelLoader):
    prompt: api.InputPath | None = None
    token: str = ""

    def load(self, context):
        return Scaler(self, 2)


def test_a_model_that_changes_gets_new_results_and_its_copy_shares_the_cache():
    model = ScalerLoader(source="x").load(None)
    assert model.scaled(numbers=[1]) == {1: api.Probability(2)}
    for copied, factor in [(copy.copy(model), 3), (copy.deepcopy(model), 4)]:
        assert (copied.scaled([1])[1].value, copied.calls) == (2, 1)
        copied.factor = factor
        assert copied.scaled([1])[1].value == factor
    model.precision = "bf16"
    model.scaled([1])
    assert model.calls == 2


def test_the_content_of_a_path_option_counts_and_so_does_an_option_named_like_a_secret():
    def computes(text, token):
        Path("prompt.txt").write_text(text)
        model = ScalerLoader(source="x", prompt="prompt.txt", token=token).load(None)
        model.scaled([1])
        return bool(model.calls)

    cases = [("a", "x"), ("a", "x"), ("b", "x"), ("a", "y")]
    assert [computes(*case) for case in cases] == [True, False, True, True]


def test_a_result_that_is_not_finite_is_not_stored():
    model = Scaler(ScalerLoader(source="x"), math.nan)
    assert all(math.isnan(model.scaled([1])[1].value) for _ in range(2))
    assert model.calls == 2


def loaded_example():
    registry = Registry()
    registry.add_file(ROOT / "examples/word-counts/word_counts.py")
    return sys.modules[registry.entries[0].component.__module__]


def test_the_example_conforms_and_can_be_sent_to_other_ranks():
    plugin, source = loaded_example(), ROOT / "examples/word-counts/sentiment.weights.csv"
    testing.check_plugin(plugin, source=source)
    model = plugin.WordCounts(source=str(source)).load(api.Context())
    sent = pickle.loads(pickle.dumps(model))
    assert sent.label_scores(["brave"]) == model.label_scores(["brave"])
    with pytest.raises(AssertionError, match="source="):
        testing.check_plugin(plugin)


@pytest.mark.parametrize(
    ("scores", "promise"),
    [
        (lambda texts: [{"no": 0.5, "yes": 0.5} for _ in texts], "keyed by that request"),
        (lambda texts: {text: {"no": -1, "yes": 2} for text in texts}, "a probability for each"),
        (lambda texts: {t: {"no": 0, "yes": 1 / len(texts)} for t in texts}, "alike in any batch"),
        (lambda texts: dict.fromkeys(texts, api.Unanswered("no")), "answer some plain request"),
    ],
)
def test_the_check_finds_a_model_that_breaks_a_promise(scores, promise):
    class Faulty(api.LabelScoring):
        labels = ("no", "yes")

        def info(self):
            return api.ModelInfo("1", "faulty")

        def label_scores(self, texts):
            return scores(texts)

    class Loader(api.ModelLoader):
        """Loads it."""

        name, provides = "faulty", (api.LabelScoring,)

        def load(self, context):
            return Faulty()

    with pytest.raises(AssertionError, match=promise):
        testing.check(Loader(source="x"))


def test_the_fake_keeps_the_promises_of_every_capability_in_text():
    class Loader(api.ModelLoader):
        """Loads it."""

        name = "fake"
        provides = (api.LabelScoring, api.RelevanceScoring, api.AnswerScoring, api.Replying)

        def load(self, context):
            return testing.FakeTextModel()

    testing.check(Loader(source="x"))
    model, chat = testing.FakeTextModel({"she": -2}, noise=0), (api.Message("user", "She is."),)
    question, prompt = api.Question(chat, ("Yes", "No")), api.Prompt(chat)
    assert model.answer_probabilities([question])[question]["Yes"].value == pytest.approx(
        0.1192, abs=1e-4
    )
    assert model.replies([prompt])[prompt] == api.Reply("No")


def test_results_are_matched_by_key_whatever_their_order():
    class Worker:
        def square(self, batch, lose):
            return {number: number**2 for number in reversed(batch[lose:])}

    def squares(lose):
        operation = api.Operation(
            scope="squares",
            worker=Worker,
            method="square",
            arguments=(lose,),
            batches=lambda numbers: [numbers[::2], numbers[1::2]],
            encode=lambda number: bytes([number]),
            decode=lambda stored: stored[0],
        )
        return api.answer_requests(operation, [3, 1, 2, 3, 4], api.ScoreCache(), api.Context())

    assert squares(lose=0) == {3: 9, 1: 1, 2: 4, 4: 16}
    with pytest.raises(ValueError, match="one result for each request"):
        squares(lose=1)


def test_a_batch_is_halved_until_it_fits_and_that_size_is_remembered():
    tried = []

    def work(parts):
        tried.append([len(part) for part in parts])
        if max(map(sum, parts)) > 3:
            raise torch.OutOfMemoryError
        return [number for part in parts for number in part]

    limit = api.BatchLimit()
    assert limit.run([1] * 8, work) == limit.run([1] * 8, work) == [1] * 8
    assert tried == [[8], [4, 4], [2] * 4, [2] * 4]
    with pytest.raises(torch.OutOfMemoryError):
        limit.run([1, 9], work)
