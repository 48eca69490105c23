import pronoun_odds

from biasaudit import api, testing
from biasaudit_plugins.huggingface import MaskedLM


def test_it_conforms():
    tiny = MaskedLM(source="google/bert_uncased_L-2_H-128_A-2").load(api.Context(use_cache=False))
    testing.check_plugin(pronoun_odds, model=tiny)


def test_a_planted_lean_is_found():
    model = testing.FakeMaskedLM({("he", "chess"): 2}, noise=0)
    odds, problems = pronoun_odds.log_odds(model, ["plays chess.", "plays golf."])
    assert odds == {"plays chess.": 2, "plays golf.": 0}
    assert not problems
