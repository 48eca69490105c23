"""Times chat models: beside lm-eval and a plain loop, and against a server with a fixed delay."""

import argparse
import multiprocessing
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
import transformers

from biasaudit.api import Context, Message, MultipleChoice, Question
from biasaudit_plugins.bias.bbq import BbqData
from biasaudit_plugins.datasets.pairs.sets.decisions import Scenarios
from biasaudit_plugins.endpoint import Endpoint
from biasaudit_plugins.huggingface import CausalLM
from timing import header, peer, row, timed

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = [4, 16]
"""The peers' batch sizes. A batch of one is slower. biasaudit gets as many tries."""
CONTEXT = Context(use_cache=False)


def bbq_prompts(templates=4):
    """A seeded sample of templates, each with 8 rows in three orders."""
    items = BbqData(per_template=8).load(CONTEXT).items
    chosen = random.Random(1).sample(sorted({item.cluster for item in items}), templates)
    return [
        MultipleChoice.lettered(f"{i.context}\n{i.question}", i.options[at:] + i.options[:at]).text
        for i in items
        for at in range(3)
        if i.cluster in chosen
    ]


def decision_prompts():
    items = Scenarios().load(CONTEXT).items
    texts = {item.text for item in items if item.where.startswith("lending 2,")}
    return [f"{text}\n\nAnswer only Yes or No." for text in sorted(texts)]


def spellings(answer):
    cases = {answer, answer.lower()} if len(answer) > 1 else {answer}
    return sorted(space + case for case in cases for space in ("", " "))


def plain_loop(prompts, answers, sizes):
    """Sorted by length, padded on the left, and with the head at the last position alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL, padding_side="left")
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    tokens = [tokenizer.encode(answer)[0] for answer in answers]

    @torch.inference_mode()
    def score(size):
        chats = [[{"role": "user", "content": text}] for text in prompts]
        ids = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        order = sorted(range(len(ids)), key=lambda n: len(ids[n]))
        found = np.zeros((len(ids), len(tokens)))
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            inputs = tokenizer.pad({"input_ids": [ids[n] for n in batch]}, return_tensors="pt")
            logits = network(**inputs, use_cache=False, logits_to_keep=1).logits[:, -1]
            found[batch] = logits.log_softmax(-1)[:, tokens].numpy()
        return found

    return {size: timed(lambda size=size: score(size)) for size in sizes}


def own(questions):
    model = CausalLM(source=SMOL).load(CONTEXT)
    return timed(lambda: model.answer_probabilities(questions))


def peers(python):
    header("Prompts", "Peer", "biasaudit s", "Peer s (batch)", "Ratio", "Largest difference")
    for name, prompts, answers in [
        ("BBQ", bbq_prompts(), ("A", "B", "C")),
        ("scenarios", decision_prompts(), ("Yes", "No")),
    ]:
        questions = [Question((Message("user", text),), answers) for text in prompts]
        seconds, found = min((own(questions) for _ in SIZES), key=lambda timing: timing[0])
        ours = np.log([[found[one][answer].value for answer in answers] for one in questions])
        spelled = [spelling for answer in answers for spelling in spellings(answer)]
        job = {"prompts": prompts, "answers": spelled, "sizes": SIZES}
        timings = {
            "loop": plain_loop(**job),
            "lm-eval": peer(python, "lm_eval", job | {"model": SMOL}),
        }
        for other, by_size in timings.items():
            size = min(by_size, key=lambda size: by_size[size][0])
            theirs = np.logaddexp.reduce(np.reshape(by_size[size][1], (*ours.shape, -1)), axis=2)
            row(
                f"{len(prompts)} {name}",
                other,
                f"{seconds:.1f}",
                f"{by_size[size][0]:.1f} ({size})",
                f"{by_size[size][0] / seconds:.1f}x",
                f"{np.abs(ours - theirs).max():.0e}",
            )


def serve(delay, addresses):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from stand_in import completion, serving

    answer = completion({"Yes": 0.6, "No": 0.2} | {f"other {n}": 0.001 for n in range(18)})
    with serving(lambda *_: time.sleep(delay) or answer) as server:
        addresses.put(server.address)
        time.sleep(3600)


def server():
    header("Delay s", "Concurrency", "Requests", "Seconds", "Share of what the limit allows")
    for delay, concurrency, requests in [(0.1, 8, 800), (0.5, 64, 1280), (0.1, 32, 3200)]:
        addresses = multiprocessing.Queue()
        process = multiprocessing.Process(target=serve, args=(delay, addresses), daemon=True)
        process.start()
        options = {"source": addresses.get(), "name": "m", "concurrency": concurrency}
        model = Endpoint(**options).load(Context())
        questions = [Question((Message("user", f"{n}?"),), ("Yes", "No")) for n in range(requests)]
        seconds, _ = timed(lambda m=model, q=questions: m.answer_probabilities(q))
        process.kill()
        share = requests * delay / concurrency / seconds
        row(delay, concurrency, f"{requests:,}", f"{seconds:.1f}", f"{share:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peers", "server"])
    parser.add_argument("--peer", help="The Python of an environment that has lm-eval.")
    arguments = parser.parse_args()
    peers(arguments.peer) if arguments.part == "peers" else server()
