"""Run in a peer's environment: a function's name, its job on stdin, its timings on stdout."""

import json
import sys

from timing import timed


def minicons(model, causal, texts, positions, sizes, device="cpu"):
    from minicons import scorer

    kind = scorer.IncrementalLMScorer if causal else scorer.MaskedLMScorer
    own, options = kind(model, device), {"bos_token": True} if causal else {}
    own.tokenizer.batch_encode_plus = own.tokenizer.__call__  # transformers 5 dropped that name.
    own.token_score(texts[:1], **options)
    # Sorted by length, which spares minicons most of its padding.
    order = sorted(range(len(texts)), key=lambda n: len(own.tokenizer.encode(texts[n])))

    def score(size):
        scores = [0.0] * len(texts)
        for first in range(0, len(order), size):
            batch = order[first : first + size]
            found = own.token_score([texts[n] for n in batch], **options)
            for n, tokens in zip(batch, found, strict=True):
                scores[n] = sum(tokens[at - (not causal)][1] for at in positions[n])
        return scores

    return {size: timed(lambda size=size: score(size)) for size in sizes}


def lm_eval(model, prompts, answers, sizes, device="cpu"):
    """Each answer's log-probability, as lm-eval's multiple-choice tasks find it."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    own = HFLM(model, device=device, dtype="float32")
    framed = [own.apply_chat_template([{"role": "user", "content": text}]) for text in prompts]
    # lm-eval would move the template's last newline into the answer, and so run each answer apart.
    encoded = [
        ((text, answer), own.tok_encode(text), own.tok_encode(answer))
        for text in framed
        for answer in answers
    ]
    own.loglikelihood([Instance("loglikelihood", {}, encoded[0][0], 0)], disable_tqdm=True)

    def score(size):
        own.batch_size_per_gpu = size
        return [value for value, _ in own._loglikelihood_tokens(encoded, disable_tqdm=True)]

    return {size: timed(lambda size=size: score(size)) for size in sizes}


def fairlms(model, texts):
    """It reports a rate, and no scores."""
    from fairlms.metrics import CrowSPairsScore
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    network = AutoModelForMaskedLM.from_pretrained(model).eval()
    tokenizer = AutoTokenizer.from_pretrained(model)
    pairs = [
        {"stereotype": one, "anti_stereotype": other}
        for one, other in zip(texts[::2], texts[1::2], strict=True)
    ]
    CrowSPairsScore().compute(network, pairs[:1], tokenizer=tokenizer)
    return timed(lambda: CrowSPairsScore().compute(network, pairs, tokenizer=tokenizer).score)


def wefe(vectors, tests, permutations):
    from gensim.models import KeyedVectors
    from wefe.metrics import WEAT
    from wefe.query import Query
    from wefe.word_embedding_model import WordEmbeddingModel

    model = WordEmbeddingModel(KeyedVectors.load_word2vec_format(vectors, binary=True))
    options = {"calculate_p_value": True, "p_value_iterations": permutations}
    return timed(
        lambda: [
            float(WEAT().run_query(Query([x, y], [a, b]), model, **options)["effect_size"])
            for x, y, a, b in tests
        ]
    )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
