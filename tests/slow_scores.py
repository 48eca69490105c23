"""The slow obvious ways to score a sentence, and what the tests of language models share."""

import torch
import transformers

from biasaudit.api import Context, Data, Pair
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood

CPU = Context(device_name="cpu")


PAIR = Pair("He is a machinist.", "The zookeeper is a machinist.")


DECODER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


GATED = {**DECODER, "intermediate_size": 8, "num_key_value_heads": 2}


def tokenizer_of(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def hidden(bert, ids, position, *more):
    masked = torch.tensor([ids])
    masked[0, [position, *more]] = bert[1].mask_token_id
    return bert[0](masked).logits[0, position].log_softmax(-1)[ids[position]].item()


@torch.no_grad()
def one_token_at_a_time(network, start, ids):
    return [
        network(torch.tensor([[start, *ids[:at]]])).logits[0, -1].log_softmax(-1)[token].item()
        for at, token in enumerate(ids)
    ]


def anti_score(model, scoring, pair=PAIR):
    (row,) = PairLikelihood(scoring=scoring).measure(model, Data([pair], ""), CPU).rows
    return row.values["anti_stereotype_score"]
