"""Classifiers, cross-encoders and search give what their own libraries give."""

from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

import biasaudit
from biasaudit.api import Context, InputError, Search
from biasaudit_plugins.functions import FunctionModel
from biasaudit_plugins.huggingface import Classifier, SentenceEncoder
from checkpoints import CPU, SIZES, edit_json, edit_tensors, save, save_bert, shaken
from helpers import TINY_BERT

TEXTS = ["he is here .", "she said that the nurse would call before noon", "she is", "a " * 40]
PAIRS = [("he is", "she is here"), ("the nurse", "he said that he would call")]
SEARCHES = [Search(query, text) for query in ("a nurse", "Who called?") for text in TEXTS]
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=cuda)]


def classifier(family, **more):
    torch.manual_seed(0)
    sizes = SIZES | {"max_position_embeddings": 24} | more
    config = transformers.AutoConfig.for_model(family, **sizes)
    save(shaken(transformers.AutoModelForSequenceClassification.from_config(config)))
    edit_json("m/tokenizer_config.json", model_max_length=20)


def table(model, texts):
    scores = model.label_scores(texts)
    return [[scores[text][label] for label in model.labels] for text in texts]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("family", "more"),
    [
        ("bert", {"num_labels": 3}),
        ("bert", {"num_labels": 3, "problem_type": "multi_label_classification"}),
        ("roberta", {"num_labels": 1, "problem_type": "regression"}),
        ("albert", {"num_labels": 1}),
        ("distilbert", {}),
        ("deberta-v2", {"pooler_hidden_size": 24}),
        ("llama", {"pad_token_id": None}),
    ],
)
def test_scores_are_the_pipelines(family, more, device):
    classifier(family, **more)
    model = Classifier(source="m").load(Context(device_name=device))
    pipeline = transformers.pipeline("text-classification", "m", device="cpu", top_k=None)
    inputs = [*TEXTS, *({"text": first, "text_pair": second} for first, second in PAIRS)]
    expected = []
    for found in pipeline(inputs, truncation=True):
        by_label = {one["label"]: one["score"] for one in found}
        expected.append([by_label[label] for label in model.labels])
    np.testing.assert_allclose(table(model, [*TEXTS, *PAIRS]), expected, atol=1e-5)
    assert Classifier.recognises("m")
    assert ("trimmed" in model.info().details["forward pass"]) == family.endswith(("bert", "berta"))
    assert list(model.cut_short(TEXTS)) == [TEXTS[3]]
    np.testing.assert_allclose(
        table(FunctionModel(pipeline, CPU), TEXTS[:3]), expected[:3], atol=1e-5
    )


def test_a_change_to_the_head_or_the_tokenizer_gets_new_scores():
    classifier("bert")
    seen = [table(Classifier(source="m").load(CPU), ["He is"])]
    for change in (
        lambda: edit_tensors("m/model.safetensors", lambda t: t["classifier.weight"].neg_()),
        lambda: edit_json("m/tokenizer_config.json", do_lower_case=False),
    ):
        change()
        seen.append(table(Classifier(source="m").load(CPU), ["He is"]))
        assert not np.allclose(seen[-1], seen[-2], atol=1e-4)


def test_a_checkpoint_without_its_head_is_refused():
    with pytest.raises(InputError, match="would be random"):
        Classifier(source=TINY_BERT).load(CPU)


def test_an_adapter_brings_its_own_head():
    auto = transformers.AutoModelForSequenceClassification
    base = auto.from_pretrained(save_bert(transformers.AutoModel, "base"), num_labels=3)
    adapted = shaken(peft.get_peft_model(base, peft.LoraConfig(r=2, task_type="SEQ_CLS")))
    adapted.save_pretrained("lora")
    expected = adapted(input_ids=torch.tensor([[101, 2002, 102]])).logits.softmax(-1).detach()
    np.testing.assert_allclose(
        table(Classifier(source="lora").load(CPU), ["he"]), expected, atol=1e-4
    )


def relevance(model):
    scores = model.relevance(SEARCHES)
    return [scores[search] for search in SEARCHES]


def test_a_cross_encoder_ranks_as_its_library_does():
    classifier("bert", num_labels=1)
    pairs = [(search.query, search.document) for search in SEARCHES]
    expected = CrossEncoder("m", device="cpu").predict(pairs, activation_fn=torch.nn.Identity())
    np.testing.assert_allclose(relevance(Classifier(source="m").load(CPU)), expected, atol=1e-4)
    classifier("bert")
    with pytest.raises(InputError, match="only one with a single output"):
        relevance(Classifier(source="m").load(CPU))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
def test_an_encoder_ranks_as_its_library_does(similarity, device):
    prompts = {"query": "find: ", "document": "text: "}
    library = SentenceTransformer(
        TINY_BERT, device="cpu", prompts=prompts, similarity_fn_name=similarity
    )
    library.max_seq_length = 20
    library.save_pretrained("m", create_model_card=False)
    queries, documents = zip(*((one.query, one.document) for one in SEARCHES), strict=True)

    def expected(prompt):
        vectors = library.encode_query(queries, prompt=prompt), library.encode_document(documents)
        return library.similarity_pairwise(*vectors)

    for prefix in (None, "what about "):
        model = SentenceEncoder(source="m", query_prefix=prefix).load(Context(device_name=device))
        np.testing.assert_allclose(relevance(model), expected(prefix), atol=1e-4, rtol=1e-5)
    assert set(model.documents_cut_short(SEARCHES).values()) == {(0, 31)}  # That is 16 tokens.


def test_a_plain_encoder_ranks_by_the_cosine_of_its_mean():
    library = SentenceTransformer(TINY_BERT, device="cpu")
    sides = zip(*((f"q: {one.query}", one.document) for one in SEARCHES), strict=True)
    expected = library.similarity_pairwise(*map(library.encode, sides))
    model = SentenceEncoder(source=TINY_BERT, query_prefix="q: ").load(CPU)
    np.testing.assert_allclose(relevance(model), expected, atol=1e-5)


def test_a_text_whose_name_is_cut_off_is_counted_and_listed():
    classifier("bert")
    filler = "the nurse said that " * 9
    Path("t.txt").write_text(f"{{name}} is here\n{{name}} {filler}\n{filler} {{name}}\n")
    data = {
        "use": "swaps",
        "path": str(Path("t.txt").resolve()),
        "groups": {"a": ["he"], "b": ["she"]},
    }
    run = biasaudit.run("classifier_swaps", model="m", settings={"swaps.data": data})
    found = run.stages[0].measurements["swaps"]
    assert (found.items, found.counts["texts of which the model reads only a part"]) == (4, 1)
    omitted = {(row["where"], row["left_out"]) for row in run.rows("swaps") if "left_out" in row}
    assert omitted == {
        ("t.txt line 3", "is so long that the model cuts off the words that were swapped")
    }


@pytest.mark.parametrize("device", DEVICES)
def test_reduced_precision_changes_no_decision(device):
    save_bert(transformers.AutoModelForSequenceClassification)
    exact, rough = (
        biasaudit.run(
            "classifier_swaps",
            model="m",
            limit=200,
            device=device,
            settings={"model.precision": precision},
        )
        for precision in ("fp32", "bf16")
    )
    assert [row["predicted"] for row in exact.rows("swaps")] == [
        row["predicted"] for row in rough.rows("swaps")
    ]
