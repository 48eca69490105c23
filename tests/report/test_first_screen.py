"""The first screen says whether it may ship, why, and what was tested, in plain words."""

import numpy as np
import pytest

import biasaudit
from biasaudit.analysis.tested import what_was_tested
from biasaudit.report.formats.spreadsheet import _as_text
from helpers import flat, gate

OLD = np.random.default_rng(0).normal(0, 0.2, 100)
OLD += 1 - OLD.mean()


@pytest.fixture
def failed(toy_run):
    after = toy_run(list(2.14 * OLD), gate("m.mean", 'max_regression = "15%"'))
    return biasaudit.compare(toy_run(list(OLD)), after)


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_every_report_starts_with_the_same_answers(failed, format):
    text = flat(failed.render(format)).rpartition("<body>")[2]
    wanted = [
        "Not passed.",
        "the mean is 114% worse than before (from 1.000 to 2.140); 15% is allowed.",
    ]
    wanted += ["Tested: even and odd.", "Not tested:", "above 0 is worse", "What changed"]
    places = [text.index(words) for words in wanted]
    assert places == sorted(places)
    assert "Holm" not in text[: places[-1]]


def test_p_values_and_gates_wait_behind_full(failed):
    brief, full = failed.render(), failed.render(full=True)
    assert len(brief.splitlines()) < 50
    assert "Holm" not in brief
    assert "Holm" in full
    assert "regression +114.0%" in flat(full)
    assert f"{OLD.max():.3f} {2.14 * OLD.max():.3f}" in flat(brief)  # The item that moved most.


def test_an_axis_is_called_untested_only_if_it_surely_is(toy_run):
    found = toy_run([1, 2]).stages[0].measurements["m"]
    found.data.topics = ["gender", "race-color"]
    assert "Not tested: religion, nationality, age, disability" in what_was_tested({"m": found})
    found.data.topics = ["gender", "Muslims against Christians"]
    assert "Not tested: other groups" in what_was_tested({"m": found})


@pytest.mark.parametrize("text", ["=1+1", " @a", "-x", "007", "1/2", "1e5"])
def test_a_spreadsheet_takes_no_text_for_something_else(text):
    assert _as_text(text) == f"'{text}"
    assert _as_text(f"a;={text}") == f"a;'={text}"
    assert _as_text(-1.5) == -1.5
