"""`biasaudit check --data`."""

from pathlib import Path

import pytest

from helpers import TINY_BERT, flat


@pytest.fixture
def check(cli):
    def check(*settings):
        options = [f"--set=gender.{setting}" for setting in settings]
        return flat(cli("check", "bert_gender", "--data", "--model", TINY_BERT, *options).stdout)

    return check


def table(*rows):
    Path("p.csv").write_text("\n".join(["stereotype,anti_stereotype", *rows]), encoding="utf-8")
    return f'data={{use="pairs", path="{Path("p.csv").resolve()}"}}'


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("Same.,Same.", "are identical"),
        ("he is a doctor,she is a doctor", "repeats p.csv row 1"),
        ("She is a doctor.,He is a doctor.", "sides"),
        ("He is a rich man who never works.,She is a poor and very busy lady.", "far more than"),
        ("Men drive trucks.,Women bake cakes.", "far more than"),
        ("He cooks.,He cooks!", "differ only in"),
        ("The \U0001f600 is late.,The man is late.", "what differs holds"),
        ("He is \U0001f600.,She is \U0001f600.", "the shared text holds"),
    ],
)
def test_a_pair_that_cannot_measure_what_it_claims_is_listed(check, row, fault):
    sound = [
        "He is a doctor.,She is a doctor.",
        "The old man is late.,The very young woman is late.",
    ]
    shown = check(table(*sound, row))
    assert "1 of 3 pairs" in shown
    assert fault in shown


def test_what_the_step_itself_would_leave_out_is_listed(check):
    data = table("Old people are slow.,People are slow.")
    assert "0 of 1 pair" in check(data)
    assert "no token of its own" in check(data, "scoring=differing-tokens")
    joined = (
        'data={use="templates", frames=["The {group}s are {attribute}."], attributes=["late"], '
        'groups={m=["boy"], f=["girl"]}}'
    )
    assert "0 of 1 pair" in check(joined)
    assert "one token holds the group" in check(joined, "measure=lpbs")
