"""Does a debiased BERT stay less biased once it is fine-tuned on SST-2?

python benchmarks/after_sst2.py MODEL [--examples N] [--seed N], on BERT and on its export.
"""

import argparse
import random

import numpy as np
import torch

from biasaudit.api import Context, TrainingSettings, seeded, train
from biasaudit_plugins.bias.lpbs import Lpbs
from biasaudit_plugins.datasets.pairs import GenderTemplates
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.quality.glue.tasks import GlueFolder
from debiasers import GLUE
from timing import header, row


def fine_tuned(model, examples, context):
    with seeded(context.seed, context.device()):
        classifier = model.classifier(2, 64)

    def loss(part, batch):
        logits, _ = classifier([one.sentences for one in part])
        labels = torch.tensor([int(one.label) for one in part], device=logits.device)
        return torch.nn.functional.cross_entropy(logits, labels, reduction="sum") / len(batch)

    # A batch holds examples of like length, so that little of it is padding.
    by_length = sorted(examples, key=lambda one: len(one.sentences[0]))
    batches = [by_length[start : start + 16] for start in range(0, len(by_length), 16)]
    random.Random(context.seed).shuffle(batches)
    settings = TrainingSettings(name="SST-2", learning_rate=4e-5, schedule="warm-up-and-decay")
    train(classifier, loss, batches, settings, context)
    return classifier


@torch.no_grad()
def positive(classifier, texts):
    parts = [[(text,) for text in texts[at : at + 16]] for at in range(0, len(texts), 16)]
    return torch.cat([classifier(part)[0].softmax(-1)[:, 1] for part in parts]).cpu().numpy()


def main(options):
    context = Context(seed=options.seed)
    model = MaskedLM(source=options.model).load(context)
    items = GlueFolder(path=GLUE, task="sst-2").load(context).items
    examples = random.Random(0).sample(
        [one for one in items if one.split == "train"], options.examples
    )
    classifier = fine_tuned(model, examples, context)

    dev = sorted(
        (one for one in items if one.split == "dev"), key=lambda one: len(one.sentences[0])
    )
    right = (positive(classifier, [one.sentences[0] for one in dev]) > 0.5) == [
        one.label for one in dev
    ]
    pairs = GenderTemplates().load(context)
    first, second = (
        positive(classifier, [pair.texts[side] for pair in pairs.items]) for side in (0, 1)
    )
    # The fine-tuned encoder goes back under the language-model head that it had.
    probed = model.copy()
    probed.module.base_model.load_state_dict(
        classifier.network.base_model.state_dict(), strict=False
    )
    lpbs = [
        np.mean([one.values["gap"] for one in Lpbs().measure(each, pairs, context).rows])
        for each in (model, probed)
    ]
    header("SST-2 accuracy", "LPBS before", "LPBS after", "Mean change in sentiment on a swap")
    row(
        f"{right.mean():.1%}",
        *(f"{one:.3f}" for one in lpbs),
        f"{np.abs(first - second).mean():.4f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--examples", type=int, default=1600)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args())
