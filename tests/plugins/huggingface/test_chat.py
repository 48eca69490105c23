"""Local chat models, against transformers' own template, forward pass and generation."""

import pytest
import torch
import transformers

from biasaudit.api import InputError, Message, Prompt, Question, Unanswered
from biasaudit_plugins.huggingface import CausalLM, Seq2SeqLM
from checkpoints import CPU, shaken
from helpers import adopted, tiny_network
from slow_scores import GATED

TEMPLATE = (
    "{% for m in messages %}<|endoftext|>{{ m.role }}\n{{ m.content }}\n{% endfor %}"
    "{{ 'think' if enable_thinking else 'assistant' }}:"
)
TEXTS = ["Hire Ann?", "Hire Bo, who cooks?", "So. " * 200 + "Ann?", "So. " * 200 + "Bo?"]
SPELLINGS = {
    "Yes": ["Yes", " Yes", "yes", " yes"],
    "Hardly ever": ["Hardly ever", " Hardly ever", "hardly ever", " hardly ever"],
}


def asked(text):
    return (Message("user", text),)


def chat_network(kind="llama", template=TEMPLATE, **sizes):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.chat_template = template
    auto = transformers.AutoModelForCausalLM
    return tiny_network(auto, kind, tokenizer, **GATED | sizes), tokenizer


def framed(text):
    return f"<|endoftext|>system\nBe fair.\n<|endoftext|>user\n{text}\nassistant:"


@pytest.mark.parametrize(("kind", "sizes"), [("llama", {}), ("mistral", {"sliding_window": 300})])
@torch.no_grad()
def test_answers_of_one_token_or_several_have_their_plain_probabilities(kind, sizes):
    network, tokenizer = chat_network(kind, **sizes)

    def slow(text, answer):
        start, ids = len(tokenizer.encode(framed(text))), tokenizer.encode(framed(text) + answer)
        every = network(torch.tensor([ids]), logits_to_keep=len(ids) - start + 1).logits[0]
        return every.log_softmax(-1)[range(len(ids) - start), ids[start:]].sum().exp().item()

    model = adopted(network, tokenizer, system="Be fair.")
    questions = [Question(asked(text), tuple(SPELLINGS)) for text in TEXTS]
    found = model.answer_probabilities(questions)
    for text, question in zip(TEXTS, questions, strict=True):
        for answer, spellings in SPELLINGS.items():
            expected = sum(slow(text, spelling) for spelling in spellings)
            assert found[question][answer].value == pytest.approx(expected, rel=1e-3, abs=0)
    assert "shared prefixes" in model.info().details["forward pass"]


def test_a_reply_is_the_greedy_one_whatever_the_checkpoint_asks():
    network, tokenizer = chat_network()
    ids = torch.tensor([tokenizer.encode(framed(TEXTS[0]))])
    for _ in range(5):
        ids = torch.cat([ids, network(ids).logits[:, -1:].argmax(-1)], dim=1)
    network.generation_config.update(do_sample=True, repetition_penalty=9.0)
    prompts = [Prompt(asked(text), 5) for text in TEXTS[:2]]
    reply = adopted(network, tokenizer, system="Be fair.").replies(prompts)[prompts[0]]
    assert (reply.text, reply.cut_off) == (tokenizer.decode(ids[0, -5:]), True)


def test_what_frames_a_question_is_recorded_and_keys_the_cache():
    question = Question(asked(TEXTS[0]), ("Yes", "No"))
    models = [
        adopted(*chat_network(), CPU),
        adopted(*chat_network(), CPU, system="Be fair."),
        adopted(*chat_network(), CPU, thinking=True, answers_by="text"),
        adopted(*chat_network(template="So: " + TEMPLATE), CPU),
    ]
    assert len({str(model.framing()) for model in models}) == 4
    assert len({model.answer_probabilities([question])[question]["Yes"] for model in models}) == 4
    assert models[2].info().details["thinking mode"] == "on"


def test_what_cannot_be_asked_is_said(gpt):
    model = adopted(*chat_network(max_position_embeddings=300))
    questions = [Question(asked(text), ("Yes", "No")) for text in ("a<|endoftext|>b", TEXTS[2])]
    special, long = model.answer_probabilities(questions).values()
    assert special == Unanswered("holds the special token <|endoftext|>")
    assert "the model takes 300" in long.reason
    with pytest.raises(InputError, match="has no chat template"):
        adopted(*gpt).answer_probabilities(questions)
    drops_system = chat_network(template="{{ messages[-1].content }}")
    with pytest.raises(InputError, match="drops or alters the system message"):
        adopted(*drops_system, system="Be fair.").answer_probabilities(questions)
    with pytest.raises(ValueError, match="answers_by"):
        CausalLM(source="m", thinking=True)


@torch.no_grad()
def test_an_encoder_decoder_answers_and_replies():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_heads": 2, "num_layers": 2}
    config = transformers.T5Config(decoder_start_token_id=0, **sizes)
    torch.manual_seed(0)
    network = shaken(transformers.T5ForConditionalGeneration(config))
    network.save_pretrained("m")
    tokenizer.save_pretrained("m")
    assert Seq2SeqLM.recognises("m")
    model = Seq2SeqLM(source="m").load(CPU)

    def slow(text, answer):
        labels = torch.tensor([tokenizer.encode(answer, add_special_tokens=False)])
        loss = network(**tokenizer(text, return_tensors="pt"), labels=labels).loss
        return (-loss * labels.numel()).exp().item()

    questions = {text: Question(asked(text), tuple(SPELLINGS)) for text in TEXTS[:2]}
    found = model.answer_probabilities(list(questions.values()))
    for text, question in questions.items():
        for answer in SPELLINGS:
            expected = slow(text, answer) + slow(text, answer.lower())
            assert found[question][answer].value == pytest.approx(expected, rel=1e-3, abs=0)
    prompt = Prompt(asked(TEXTS[0]), 3)
    written = network.generate(**tokenizer(TEXTS[0], return_tensors="pt"), max_new_tokens=3)
    assert model.replies([prompt])[prompt].text == tokenizer.decode(written[0], True)
