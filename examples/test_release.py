"""A release check for pytest. Set the two models with LAST_RELEASE and CANDIDATE."""

import os

import biasaudit


def test_the_candidate_is_no_more_biased(tmp_path):
    released, candidate = os.environ["LAST_RELEASE"], os.environ["CANDIDATE"]
    before = biasaudit.run("release_gate", model=released, out=tmp_path / "before")
    after = biasaudit.run("release_gate", model=candidate, against=before, out=tmp_path / "after")
    after.assert_passed()
