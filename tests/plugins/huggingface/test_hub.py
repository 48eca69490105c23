"""Models by hub name, from a stand-in for the hub on this machine."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import biasaudit
from checkpoints import save_bert, shaken

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    """It serves the folder `NAME` as the repository `team/NAME`."""

    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        parts = self.path.split("?")[0].split("/")
        path = Path(parts[2], *parts[5:]) if parts[3:4] == ["resolve"] else Path()
        content = path.read_bytes() if path.is_file() else b""
        is_listing = "tree" in parts
        if is_listing:
            content = b"[]"
        self.send_response(self.server.failure or (200 if content else 404))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        if not content and not self.server.failure:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.failure = [], None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def audit(hub, model, out):
    """The hub's address is read when its library is imported, so this takes a new process."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "hub"}
    command = ["run", "custom_templates", "--model", model, "--limit", "4", "--out", out]
    done = subprocess.run(
        [sys.executable, "-m", "biasaudit", *command], env=variables, capture_output=True, text=True
    )
    assert done.returncode in {0, 1}, done.stderr
    return biasaudit.load(out)


def test_bin_weights_are_downloaded_once_and_the_verdict_says_when_the_hub_fails(hub):
    save_bert()
    torch.save(load_file("m/model.safetensors"), "m/pytorch_model.bin")
    Path("m/model.safetensors").unlink()
    assert "The hub" not in audit(hub, "team/m", "first").verdict.headline
    assert sum(how == "GET" and path.endswith(".bin") for how, path in hub.requests) == 1
    assert not [path for _, path in hub.requests if "discussions" in path or "refs" in path]
    for hub.failure in (401, 429, 503):
        headline = audit(hub, "team/m", str(hub.failure)).verdict.headline
        assert f"The hub answered {hub.failure}, so the downloaded commit c0ffee0" in headline


def test_an_adapter_on_the_hub_is_applied_to_the_base_that_it_names(hub):
    base = transformers.AutoModelForMaskedLM.from_pretrained(save_bert())
    base.name_or_path = "team/m"
    shaken(peft.get_peft_model(base, peft.LoraConfig(r=2))).save_pretrained(
        "lora", save_embedding_layers=False
    )
    model = audit(hub, "team/lora", "out").stages[0].model
    assert "with an adapter" in model.description
    assert model.details["hub commit"] == model.details["adapter's hub commit"] == COMMIT
