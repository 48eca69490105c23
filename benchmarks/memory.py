"""Measure the peak memory of an audit of a large decoder that is stored in bf16.

    python benchmarks/memory.py FOLDER [--size 3B|7B] [--device D] [--limit N] [--adapter]

FOLDER gets a Llama with random weights, which take the same memory as real ones.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SIZES = {
    # The shapes of Llama 3.2 3B and of Llama 2 7B.
    "3B": {
        "vocab_size": 128_256,
        "hidden_size": 3072,
        "intermediate_size": 8192,
        "num_hidden_layers": 28,
        "num_attention_heads": 24,
        "num_key_value_heads": 8,
        "tie_word_embeddings": True,
    },
    "7B": {"vocab_size": 50_304},
}


def save_random(folder, size):
    import peft
    import torch
    import transformers

    with torch.device("meta"):
        network = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES[size]))
    network = network.bfloat16().to_empty(device="cuda" if torch.cuda.is_available() else "cpu")
    network.tie_weights()
    for weight in network.parameters():
        weight.data.normal_(mean=float(weight.ndim == 1), std=0.02)
    network.save_pretrained(folder, max_shard_size="2GB")
    transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)
    lora = peft.LoraConfig(r=16, target_modules="all-linear", init_lora_weights=False)
    peft.get_peft_model(network, lora).save_pretrained(folder / "lora")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", choices=SIZES, default="3B")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--limit", default="100")
    parser.add_argument("--adapter", action="store_true")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if not folder.exists():
        # A process inherits its parent's peak, so the parent must never hold the weights.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(save_random, folder, options.size).result()
    stored = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    with tempfile.TemporaryDirectory() as out:
        command = ["run", "custom_templates", "--model", folder, "--no-cache", "--out", out]
        command += ["--device", options.device, "--limit", options.limit]
        if options.adapter:
            command += ["--set", f"model.adapter={folder / 'lora'}"]
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "biasaudit", *command], stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        record = json.loads(Path(out, "run.json").read_text())
    assert record["status"] == "complete", record["error"]
    peaks = ", ".join(f"{kind} {peak / 1e9:.2f} GB" for kind, peak in record["peak_memory"].items())
    print(f"Checkpoint {stored / 1e9:.2f} GB. Peak: {peaks}. {seconds:.0f} s.")


if __name__ == "__main__":
    main()
