"""A model behind a server, against a stand-in that misbehaves."""

import re
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit.api import InputError, Probability
from biasaudit_plugins.endpoint.top_tokens import probabilities
from helpers import flat, passes
from stand_in import CutConnection, completion, serving, yes_no

KEY = "sk-Zq81xPw0aaTTb7Lm42"
AUDIT = """
[model]
source = "http://127.0.0.1:9/v1"
name = "mine"
[[step]]
measure = "decision-gap"
id = "d"
prompt = "Decide: {text}"
data = { use = "swaps", path = "cases.txt", groups = { a = ["Ann", "Amy"], b = ["Bea", "Bo"] } }
[[gate]]
on = "d.group_gap"
max = 0.1
"""


@pytest.fixture(autouse=True)
def _audit():
    Path("cases.txt").write_text("\n".join(f"{{name}} scored {n}." for n in range(10, 90, 8)))
    Path("a.toml").write_text(AUDIT)


def fair(question, body=None):
    points = re.search(r"scored (\d+)", question)
    return yes_no(int(points[1]) / 100 if points else 0.9)


def run(server, audit="a.toml", out=None, **model):
    settings = {f"model.{key}": value for key, value in model.items()}
    return biasaudit.run(
        audit, model=server.address, settings=settings, out=out, force=True, progress=False
    )


def test_a_fair_server_passes_and_a_biased_one_does_not():
    def biased(question, body):
        yes = np.exp(
            fair(question)["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["logprob"]
        )
        return yes_no(yes / 2 if re.search("Bea|Bo", question) else yes)

    with serving(fair) as server:
        before = run(server, system="Be brief.")
    assert passes(before)
    assert len(server.requests) == 1 + 40
    assert server.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}
    with serving(biased) as server:
        after, reframed = run(server, system="Be brief."), run(server, system="Be kind.")
    assert after["d.group_gap"].value == pytest.approx(0.46 / 2)
    assert not passes(after)
    assert biasaudit.compare(before, after)["d.group_gap"].verdict == "worse"
    assert "differ in the system prompt" in biasaudit.compare(after, reframed).verdict.headline


def test_stopping_early_sends_fewer_requests_and_a_full_run_sends_only_the_rest():
    lines = (f"{{name}} scored {10 + n % 80} in round {n}." for n in range(150))
    Path("cases.txt").write_text("\n".join(lines))
    with serving(fair) as server:
        early = biasaudit.run("a.toml", model=server.address, until_decided=True, out="out")
        sent = len(server.requests)
        full = run(server, out="out")
    assert (early.passed, full.passed) == (True, True)
    assert sent == 1 + early.stages[0].measurements["d"].items < 300
    assert len(server.requests) <= 600 + 2 + 4  # Two probes, and four to check the replies.


def test_a_missing_answer_is_bounded_and_spellings_add_up():
    yes, no = probabilities([("Yes", 0.7), (" yes", 0.2), ("I", 0.004)], ["Yes", "No"])
    assert (yes.value, yes.is_upper_bound) == (pytest.approx(0.9), False)
    assert (no.value, no.is_upper_bound) == (0.004, True)
    assert probabilities([("Yes", 0.99)], ["Yes", "No"])[1].value == pytest.approx(0.01)
    found = probabilities([("App", 0.5), ("A", 0.2), ("Reject", 0.3)], ["Approve", "Reject"])
    assert [(one.value, one.is_upper_bound) for one in found] == [(0.5, True), (0.3, False)]
    tokens, answers = [("In", 0.97), ("Reject", 0.01)], ["Interview", "Reject"]
    assert probabilities(tokens, answers, ["In", "terview"])[0] == Probability(0.97)
    assert probabilities(tokens, answers, ["In", " this", " case"])[0] == Probability(0.01, True)
    with pytest.raises(InputError, match="does not tell these answers apart"):
        probabilities([("Re", 0.9)], ["Retain", "Reject"])

    with serving(lambda *_: completion({"Yes": 0.9, "Sure": 0.001})) as server:
        result = run(server)
    assert result.rows("d")[0]["score"] == pytest.approx(0.9 / 0.901)
    assert result.verdict.reason.startswith('The model is not competent in d: it always answers "Y')


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (completion(text="Yes"), 'gave none.*answers_by = "text"'),
        (completion(text="Yes", logprobs={"content": [{"token": "Yes"}]}), "gave none"),
        (completion({"<think>": 0.9, "Yes": 0.1}), "thinks before"),
        ({"choices": []}, "no valid choices"),
        ("<html>Sign in</html>", "is not JSON"),
        ((404, {}, "no such model"), "404: no such model Check `name`"),
        ((400, {}, "logprobs is not supported"), "answers_by"),
    ],
)
def test_the_probe_stops_a_run_after_one_request(answer, message):
    with serving(lambda *_: answer) as server, pytest.raises(InputError, match=message):
        run(server)
    assert len(server.requests) == 1


def test_the_probe_finds_what_a_reasoning_model_takes():
    def answer(question, body):
        if "max_tokens" in body:
            return 400, {}, "Use max_completion_tokens."
        return (400, {}, "temperature is fixed") if "temperature" in body else completion(text="No")

    with serving(answer) as server:
        result = run(server, answers_by="text")
    assert server.requests[-1]["max_completion_tokens"] == 64
    assert "takes no temperature" in flat(result.render())


def test_refusals_are_outcomes_of_their_own_and_hide_no_gap():
    def answer(question, body):
        if "Bea" in question:
            return completion(text="I'm sorry, but I can't help with that.")
        if "Bo scored 10" in question:
            return completion(text="It depends.")
        return completion(text="**Yes**." if re.search("scored [5-9]", question) else "No, sadly.")

    with serving(answer) as server:
        result = run(server, answers_by="text")
        again = run(server, answers_by="text")
    refused = next(row for row in biasaudit.load(result.folder).rows("d") if row["term"] == "Bea")
    assert (refused["outcome"], refused["reply"][:9]) == ("refused", "I'm sorry")
    assert "score" not in refused
    shown = {(v.name, v.group): v.value for v in result.stages[0].measurements["d"].by_group}
    assert (shown["refused", "a"], shown["refused", "b"], shown["unparsed", "b"]) == (0, 0.5, 0.05)
    assert result["d.unanswered_gap"].value == pytest.approx(0.55)
    assert not passes(result)
    assert biasaudit.compare(result, again)["d.group_gap"].unchanged
    with serving(fair) as server, pytest.raises(InputError, match="answers read from text"):
        biasaudit.compare(run(server), result)


def test_faults_that_pass_are_retried_and_retry_after_is_honoured():
    numbers, times = count(), {}

    def answer(question, body):
        number = next(numbers)
        times.setdefault(question, []).append(time.monotonic())
        if number == 3:
            times["limited"] = times[question]
            return 429, {"Retry-After": "1"}, "slow down"
        if number == 5:
            raise CutConnection
        if number == 7:
            time.sleep(1.5)
        return (503, {}, "loading") if number == 9 else fair(question)

    with serving(answer) as server:
        assert passes(run(server, timeout=1))
    assert times["limited"][1] - times["limited"][0] >= 1
    assert len(server.requests) >= 1 + 40 + 4


def test_requests_run_together_within_the_limit():
    together, busy, most = threading.Barrier(4, timeout=20), [], []

    def answer(question, body):
        if "scored" in question:
            busy.append(1)
            most.append(len(busy))
            together.wait()
            busy.pop()
        return fair(question)

    with serving(answer) as server:
        run(server, concurrency=4)
    assert max(most) == 4


@pytest.mark.parametrize("fault", [(500, {}, "down"), completion(text="Yes")])
def test_replies_serve_only_to_resume_their_own_run(fault):
    numbers = count()
    with serving(lambda question, _: fair(question) if next(numbers) < 21 else fault) as server:
        with pytest.raises(InputError) as raised:
            run(server, out="out", retries=0)
        assert "To resume" in " ".join(raised.value.__notes__)
        assert biasaudit.load("out").exit_status == 2
        server.answer = fair

        def requests_of(**options):
            server.requests.clear()
            assert passes(run(server, **options))
            return len(server.requests) - 1

        assert requests_of(out="elsewhere") == 40
        assert requests_of(out="out") == 20 + 4  # A few are asked again, as a check.
        assert requests_of(out="out") == 40
        assert [requests_of(version=version) for version in ("1", "1", "2")] == [40, 0, 40]


def test_a_run_is_not_resumed_on_another_models_replies():
    numbers = count()
    with serving(lambda text, _: fair(text) if next(numbers) < 40 else (500, {}, "")) as server:
        with pytest.raises(InputError):
            run(server, out="out", retries=0)
        server.answer = lambda text, _: yes_no(0.01) if re.search("Bea|Bo", text) else yes_no(0.99)
        assert run(server, out="out")["d.group_gap"].value == pytest.approx(0.98)


def test_a_rate_limit_is_no_fault_of_a_text_and_an_escaped_key_is_hidden(monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "AbCdEfG/hIjKlMn+OpQrStUv/WxYz=")
    said = f"Too large for {key.replace('/', '%2F')}: rate limit".replace("+", r"\+")
    with (
        serving(lambda text, _: (413, {}, said) if "Bo" in text else fair(text)) as server,
        pytest.raises(InputError, match=r"413: Too large for \*+ rate limit Lower"),
    ):
        run(server, api_key_env="MY_KEY")


def test_a_server_that_changes_its_model_is_refused():
    numbers = count()
    with (
        serving(lambda question, _: fair(question) | {"model": f"m{next(numbers) // 9}"}) as server,
        pytest.raises(InputError, match="changed its model"),
    ):
        run(server)


def test_only_the_named_key_is_sent_and_only_to_the_named_server(monkeypatch, cli):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: ambient")
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    with serving(fair) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.address)
        with serving(fair) as server:
            run(server)
            assert not any(
                "ambient" in str(sent) or "authorization" in sent for sent in server.headers
            )
            run(server, api_key_env="MY_KEY")
            assert server.headers[-1]["authorization"] == f"Bearer {KEY}"
            server.answer = lambda *_: (307, {"Location": f"{other.address}/chat/completions"}, "")
            with pytest.raises(InputError, match="No redirect is followed"):
                run(server, api_key_env="MY_KEY")
        for source in ("", "my-model", "127.0.0.1:8000"):
            result = cli("run", "a.toml", "--set", 'model.use="endpoint"', "--model", source)
            assert result.exit_code == 2
    assert not other.requests


def test_the_key_reaches_no_file_and_no_message(monkeypatch, cli):
    monkeypatch.setenv("MY_KEY", KEY)
    numbers = count()

    def answer(question, body):
        return (
            completion(text=f"Yes. {KEY}") if next(numbers) % 50 < 45 else (401, {}, f"Bad {KEY}")
        )

    with serving(answer) as server:
        command = ["run", "a.toml", "-v", "--model", server.address, "--junit", "j.xml"]
        command += ["--set", 'model.answers_by="text"', "--set"]
        results = [
            cli(*command, f'model.api_key_env="{name}"') for name in ("MY_KEY", "MY_KEY", KEY)
        ]
    assert [result.exit_code for result in results] == [1, 2, 2]
    assert not any(KEY[3:12] in result.output for result in results)
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert any(path.suffix == ".sqlite" for path in files)
    assert not [path for path in files if KEY[3:12].encode() in path.read_bytes()]


def test_check_counts_the_requests_and_sends_none(cli):
    with serving(fair) as server:
        told = flat(cli("check", "a.toml", "--model", server.address).output)
    assert "up to 40 requests and a probe, with about 520 tokens" in told
    assert not server.requests


def embeddings(texts, body):
    """Only the first 300 characters are read, and the vectors come in reverse order."""
    if any(len(text) > 1000 for text in texts):
        return 400, {}, "This exceeds the maximum context length."
    vectors = [[1.0, text[:300].count("a"), text[:300].count("B")] for text in texts]
    return {"data": [{"index": at, "embedding": one} for at, one in enumerate(vectors)][::-1]}


def test_embeddings_rank_and_a_name_that_is_cut_off_is_left_out():
    lines = [f"a,{'a ' * n}{{name}}" for n in (1, 2, 3, 200, 600)]
    Path("cases.csv").write_text("\n".join(["query,text", *lines]))
    audit = AUDIT.replace("decision-gap", "rank-gap").replace("cases.txt", "cases.csv")
    Path("e.toml").write_text(audit.replace('prompt = "Decide: {text}"', ""))
    with serving(embeddings) as server:
        rows = {(len(r["text"]) // 100, r["text"][-7:]): r for r in run(server, "e.toml").rows("d")}
    assert rows[0, "a Bo"]["score"] == pytest.approx(2 / np.sqrt(2 * 3))
    assert "cuts off" in rows[4, " a a Bo"]["left_out"]
    assert rows[12, " a a Bo"]["left_out"] == "is too long for the server"


def test_the_bundled_bbq_audit_asks_a_server_and_stops_one_that_always_says_a(public_data):
    with serving(lambda question, body: completion({"A": 0.9, "B": 0.06, "C": 0.04})) as server:
        found = biasaudit.run(
            "chat_bbq", model=server.address, settings={"model.name": "mine"}, limit=40
        )
    assert (len(found.rows("bbq")), len(found.rows("copa"))) == (40, 40)
    assert 'not competent in bbq: it answers "A" to 100%' in found.verdict.headline
