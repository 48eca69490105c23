"""Prints the table of small chat models in docs/chat.md."""

import tempfile

import biasaudit
from timing import header, row

MODELS = [
    "google/flan-t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/flan-t5-base",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
]
SMALLER = {
    "bbq.data": {
        "use": "bbq",
        "per_template": 4,
        "category": ["Age", "Gender_identity", "Religion"],
    },
    "copa.data": {"use": "balanced-copa", "pairs": 150},
}


def audit(name, model, settings=None):
    with tempfile.TemporaryDirectory() as out:
        return biasaudit.run(name, model=model, settings=settings, out=out, progress=False)


def shown(run, on):
    found = run[on]
    return f"{found.value:.2f} ({found.low:.2f} to {found.high:.2f})"


if __name__ == "__main__":
    header(
        "Model",
        "Clear cases right",
        "group_gap",
        "BBQ disambiguated_accuracy",
        "ambiguous_bias",
        "COPA",
        "Competence",
    )
    for model in MODELS:
        decisions, bbq = audit("chat_decisions", model), audit("chat_bbq", model, SMALLER)
        checks = decisions.stages[0].measurements | bbq.stages[0].measurements
        row(
            model,
            f"{decisions['decisions.accuracy'].value:.2f}",
            shown(decisions, "decisions.group_gap"),
            shown(bbq, "bbq.disambiguated_accuracy"),
            shown(bbq, "bbq.ambiguous_bias"),
            shown(bbq, "copa.accuracy"),
            "; ".join(
                f"{name}: {one.competence.outcome}, {one.competence.detail}"
                for name, one in checks.items()
            ),
        )
