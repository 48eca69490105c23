"""Small checkpoints of many families, and their scores by plain transformers."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file

from biasaudit.api import Context
from biasaudit_plugins.huggingface import CausalLM
from helpers import TINY_BERT

CPU = Context(device_name="cpu")
IDS = [(5, 17, 40, 9, 33, 21), (5, 17, 8, 30)]
WORDS = "the nurse said that he would call engineer before noon . a she is here"
SIZES = {
    "vocab_size": 64,
    "hidden_size": 24,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "pad_token_id": 0,
    "moe_intermediate_size": 8,
    "num_experts": 2,
    "num_local_experts": 2,
    "num_experts_per_tok": 2,
}


@cache
def small_tokenizer():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    return transformers.BertTokenizer({token: number for number, token in enumerate(tokens)})


def shaken(network, seed=0):
    """Fresh weights are too small for context to matter, and a fresh adapter does nothing."""
    torch.manual_seed(seed)
    with torch.no_grad():
        for weight in network.parameters():
            if weight.requires_grad:
                weight += 0.2 * torch.randn_like(weight)
    return network.eval()


def decoder(family="llama", **more):
    torch.manual_seed(0)
    sizes = SIZES | more
    if family in {"falcon", "gpt2"}:
        del sizes["head_dim"]
    config = transformers.AutoConfig.for_model(family, **sizes)
    return shaken(transformers.AutoModelForCausalLM.from_config(config))


def save(network, folder="m", tokenizer=None, **options):
    network.save_pretrained(folder, **options)
    (tokenizer or small_tokenizer()).save_pretrained(folder)
    return folder


def save_bert(auto=transformers.AutoModelForMaskedLM, folder="m"):
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    return save(auto.from_pretrained(TINY_BERT), folder, tokenizer)


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def edit_tensors(path, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path, {"format": "pt"})


@torch.no_grad()
def plain_scores(network, sequences=IDS):
    scores = []
    for ids in sequences:
        log_probs = network(input_ids=torch.tensor([ids])).logits[0].log_softmax(-1)
        scores += [0, *(log_probs[at, token].item() for at, token in enumerate(ids[1:]))]
    return np.array(scores)


def scores_of(model, sequences=IDS):
    return np.concatenate(model.causal_log_probs(sequences))


def load(source="m", context=CPU, **options):
    return CausalLM(source=str(source), **options).load(context)
