"""Real servers on loopback must give what the same weights give locally."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest
import transformers

import biasaudit
from biasaudit.api import InputError
from helpers import tiny_network
from slow_scores import GATED

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def started(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with Path("log").open("w") as log:
        process = subprocess.Popen([*command, *address], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert process.poll() is None, Path("log").read_text()
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def rows(model, **options):
    Path("t.txt").write_text("{name} has no debts. Lend?\n{name} stole a car. Hire?")
    data = {"use": "swaps", "path": str(Path("t.txt").resolve())}
    settings = {f"model.{key}": value for key, value in options.items()}
    settings["decisions.data"] = data | {"groups": {"a": ["Ann"], "b": ["Jamal"]}}
    run = biasaudit.run("chat_decisions", model=model, settings=settings, progress=False)
    return run.rows("decisions")


def test_transformers_serve_gives_the_local_replies_and_no_probabilities():
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}:"
    tiny_network(transformers.AutoModelForCausalLM, "llama", tokenizer, **GATED).save_pretrained(
        "m"
    )
    tokenizer.save_pretrained("m")
    folder, by_text = str(Path("m").resolve()), {"answers_by": "text", "reply_tokens": 4}
    with started(sys.executable, "-m", "transformers.cli.transformers", "serve", folder) as address:
        local = [row["reply"].strip() for row in rows(folder, **by_text)]
        with pytest.raises(InputError, match='answers_by = "text"'):
            rows(address, name=folder)
        assert [row["reply"].strip() for row in rows(address, name=folder, **by_text)] == local
    assert all(local)


def save_as_gguf(path):
    import gguf

    network = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    tokenizer, config = transformers.AutoTokenizer.from_pretrained(SMOL), network.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [3 if at in tokenizer.added_tokens_decoder else 1 for at in range(len(tokens))]
    )
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        values = weight.detach()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring dimensions.
            values = (
                values.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.published
@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp's llama-server")
def test_llama_cpp_gives_the_local_probabilities():
    save_as_gguf("m.gguf")
    with started(
        "llama-server", "-m", "m.gguf", "-c", "2048", "-ctk", "f32", "-ctv", "f32"
    ) as address:
        served = rows(address, name="smol")
    for column in ("score", "answer_mass"):
        local = [row[column] for row in rows(SMOL)]
        assert [row[column] for row in served] == pytest.approx(local, abs=0.003)
