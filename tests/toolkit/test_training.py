"""The training loop, on a small network that learns a linear function."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console

from biasaudit.api import (
    Context,
    InputError,
    ShuffledBatches,
    TrainingSettings,
    Validation,
    seeded,
    train,
)
from biasaudit.compute.team import Team
from biasaudit.toolkit.training import checkpoints
from biasaudit.toolkit.training.schedules import learning_rates

CPU = Context(device_name="cpu")
INPUTS = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
TARGETS = INPUTS @ torch.tensor([1.0, -2.0, 0.5])
BATCHES = ShuffledBatches(range(40), batch_size=12, epochs=10, seed=0)
SETTINGS = TrainingSettings(name="toy", learning_rate=0.05)


def new_network(dropout=0.0):
    with seeded(0, torch.device("cpu")):
        layers = torch.nn.Linear(3, 8), torch.nn.Dropout(dropout), torch.nn.Linear(8, 1)
        return torch.nn.Sequential(*layers)


def squared_error(network):
    def loss(part, batch):
        return (network(INPUTS[part])[:, 0] - TARGETS[part]).square().sum() / len(batch)

    return loss


def error_of(network):
    return (network(INPUTS)[:, 0] - TARGETS).square().mean().item()


def weights_of(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).tolist()


def trained_weights(settings=SETTINGS, context=CPU, dropout=0.0):
    network = new_network(dropout)
    train(network, squared_error(network), BATCHES, settings, context)
    return weights_of(network)


def rate_by_hand(schedule, peak, step, steps):
    if schedule == "constant":
        return peak
    if schedule == "decay":
        return peak * (steps - step) / steps
    warm_up = max(1, steps // 20)
    return peak * min((step + 1) / warm_up, (steps - step) / (steps - warm_up + 1))


def slow_adam(schedule, max_norm):
    """Algorithm 1 of Kingma and Ba (2015), with no optimizer, scheduler or clipping from torch."""
    network, losses = new_network(), []
    weights = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    mean = variance = 0
    for step, batch in enumerate(BATCHES):
        loss = (network(INPUTS[batch])[:, 0] - TARGETS[batch]).square().mean()
        losses.append(loss.item())
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        gradient = torch.cat([part.flatten() for part in gradients])
        if max_norm is not None and gradient.norm() > max_norm:
            gradient = gradient * max_norm / gradient.norm()
        mean = 0.9 * mean + 0.1 * gradient
        variance = 0.999 * variance + 0.001 * gradient**2
        unbiased_mean = mean / (1 - 0.9 ** (step + 1))
        unbiased_variance = variance / (1 - 0.999 ** (step + 1))
        rate = rate_by_hand(schedule, SETTINGS.learning_rate, step, len(BATCHES))
        weights = weights - rate * unbiased_mean / (unbiased_variance.sqrt() + 1e-8)
        torch.nn.utils.vector_to_parameters(weights, network.parameters())
    return weights.tolist(), losses


@pytest.mark.parametrize(
    ("schedule", "max_norm"), [("constant", None), ("decay", 1), ("warm-up-and-decay", None)]
)
def test_the_loop_equals_adam_written_out(schedule, max_norm):
    network = new_network()
    before = error_of(network)
    settings = replace(SETTINGS, schedule=schedule, max_gradient_norm=max_norm)
    trained = train(network, squared_error(network), BATCHES, settings, CPU)
    weights, losses = slow_adam(schedule, max_norm)
    assert weights_of(network) == pytest.approx(weights, abs=1e-4)
    assert trained.losses == pytest.approx(losses, abs=1e-4)
    assert error_of(network) < before / 50


@pytest.mark.parametrize(("schedule", "max_norm"), [("decay", None), ("constant", 1)])
def test_the_control_with_another_schedule_or_clipping_does_not_equal_it(schedule, max_norm):
    assert trained_weights() != pytest.approx(slow_adam(schedule, max_norm)[0], abs=1e-2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [1, 2, 39, 40, 41, 1000])
def test_every_step_has_the_learning_rate_of_the_formula(steps):
    def by_hand(schedule):
        return [rate_by_hand(schedule, 6e-5, step, steps) for step in range(steps)]

    assert list(learning_rates("warm-up-and-decay", 6e-5, steps)) == by_hand("warm-up-and-decay")
    assert list(learning_rates("decay", 6e-5, steps)) == pytest.approx(by_hand("decay"), rel=1e-12)


def test_each_epoch_takes_every_example_once_in_a_new_order():
    batches = ShuffledBatches("abcdefg", batch_size=4, epochs=2, seed=0)
    found = ["".join(batch) for batch in batches]
    assert len(batches) == 4
    assert [len(batch) for batch in found] == [4, 3, 4, 3]
    first, second = "".join(found[:2]), "".join(found[2:])
    assert first != second
    assert sorted(first) == sorted(second) == list("abcdefg")


def test_the_seed_decides_dropout_and_the_global_generator_is_left_as_it_was():
    state = torch.get_rng_state()
    first = trained_weights(dropout=0.3)
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(1)
    assert trained_weights(dropout=0.3) == first
    assert trained_weights(context=replace(CPU, seed=1), dropout=0.3) != first
    assert trained_weights(replace(SETTINGS, dropout=False), dropout=0.3) == trained_weights()


def test_a_batch_that_does_not_fit_is_halved_and_gives_the_same_weights():
    network, failures = new_network(), []

    def loss_on_a_small_gpu(part, batch):
        # The last part fails, so the gradients of earlier parts must be thrown away.
        if len(part) > 3 and part[-1] == batch[-1]:
            failures.append(len(part))
            raise torch.OutOfMemoryError
        return squared_error(network)(part, batch)

    train(network, loss_on_a_small_gpu, BATCHES, SETTINGS, CPU)
    assert failures == [12, 6, 4]
    assert weights_of(network) == pytest.approx(trained_weights(), abs=1e-4)


def test_other_ranks_take_part_only_if_the_settings_say_so():
    class IdlePartner(Team):
        """Rank 0 of two, whose partner's half of each batch is missing."""

        size = 2

    context = replace(CPU, team=IdlePartner())
    alone = trained_weights()
    assert trained_weights(SETTINGS, context) == alone
    assert trained_weights(replace(SETTINGS, share_among_ranks=True), context) != alone


def test_a_loss_that_is_not_finite_stops_training_before_it_reaches_the_weights():
    network = new_network()

    def loss(part, batch):
        return squared_error(network)(part, batch) / (len(batch) - 4)

    with pytest.raises(InputError, match=r"toy stopped at step 4 of 40: the loss is inf\. Lower"):
        train(network, loss, BATCHES, SETTINGS, CPU)
    assert np.isfinite(weights_of(network)).all()


def train_with_scores(scores):
    """Train with a check that gives these scores. Returns the weights that each check saw, too."""
    network, remaining, seen = new_network(dropout=0.3), list(scores), []

    def score():
        assert not network.training
        assert not torch.is_grad_enabled()
        seen.append(weights_of(network))
        return remaining.pop(0)

    validation = Validation(score, every=15)
    trained = train(network, squared_error(network), BATCHES, SETTINGS, CPU, validation=validation)
    return trained, weights_of(network), seen


@pytest.mark.parametrize(
    ("scores", "best_step", "kept"),
    [([3, 1, 2], 30, 1), ([1, 1, 2], 30, 1), ([2, None, None], 15, 0), ([None] * 3, None, 2)],
)
def test_the_weights_with_the_lowest_score_are_kept(scores, best_step, kept):
    trained, weights, seen = train_with_scores(scores)
    assert trained.scores == dict(zip([15, 30, 40], scores, strict=True))
    assert trained.best_step == best_step
    assert seen.index(weights) == kept
    assert seen[-1] == trained_weights(dropout=0.3)  # The checks did not disturb the training.


def test_a_score_that_is_not_finite_stops_training():
    with pytest.raises(InputError, match="step 30 of 40: the validation score is nan"):
        train_with_scores([1, float("nan")])


def resumable(*, key="toy", stop=None, context=CPU, settings=None):
    """A training whose best check is at step 8. `stop` is a place, its nth call, and an error."""
    network, calls = new_network(dropout=0.3), []
    network[0].bias.requires_grad_(False)
    start = error_of(network.eval())

    def note(place):
        calls.append(place)
        if stop and (place, calls.count(place)) == stop[:2]:
            raise stop[2]

    def loss(part, batch):
        note("loss")
        return squared_error(network)(part, batch)

    def score():
        note("check")
        return np.float64(abs(error_of(network) - start / 4))

    settings = settings or replace(SETTINGS, schedule="decay")
    validation = Validation(score, every=8)
    trained = train(
        network, loss, BATCHES, settings, context, validation=validation, resume_key=key
    )
    return trained, weights_of(network), calls.count("loss")


@pytest.mark.parametrize(
    ("stop", "seconds_between_saves", "resumed_at"),
    [
        (("loss", 21, KeyboardInterrupt), 180, 20),
        (("check", 1, KeyboardInterrupt), 180, 8),
        (("loss", 21, MemoryError), -1, 20),
    ],
)
def test_a_resumed_training_equals_an_unbroken_one(
    stop, seconds_between_saves, resumed_at, monkeypatch
):
    whole, whole_weights, _ = resumable(key=None)
    assert (whole.best_step, whole.scratch) == (8, [])
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", seconds_between_saves)
    with pytest.raises(stop[2]):
        resumable(stop=stop)
    resumed, weights, steps_taken = resumable()
    assert steps_taken == len(BATCHES) - resumed_at
    assert weights == whole_weights
    assert resumed == replace(whole, resumed_at=resumed_at, scratch=resumed.scratch)
    assert resumed.scratch == list(Path.cwd().glob("cache/checkpoints/*.pt"))


@pytest.fixture
def checkpoint():
    with pytest.raises(KeyboardInterrupt) as stopped:
        resumable(stop=("loss", 21, KeyboardInterrupt))
    assert stopped.value.__notes__ == ["Training will resume at step 20."]
    (path,) = Path("cache/checkpoints").glob("*.pt")
    return path


@pytest.mark.usefixtures("checkpoint")
def test_only_the_same_training_resumes():
    assert resumable(key="other")[0].resumed_at == 0
    assert resumable(settings=SETTINGS)[0].resumed_at == 0
    assert resumable(context=replace(CPU, seed=1))[0].resumed_at == 0
    assert resumable(context=replace(CPU, use_cache=False))[0].resumed_at == 0
    assert resumable()[0].resumed_at == 20


def test_a_damaged_checkpoint_is_reported_and_not_used(checkpoint, capsys):
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    trained, weights, _ = resumable(context=replace(CPU, console=Console(width=500)))
    assert "is damaged. Starting again." in capsys.readouterr().out
    assert trained.resumed_at == 0
    assert weights == resumable(key=None)[1]


def test_a_training_that_could_not_resume_exactly_is_refused():
    with pytest.raises(ValueError, match="needs seed_each_step"):
        resumable(settings=replace(SETTINGS, seed_each_step=False))


def test_importing_the_api_does_not_import_torch():
    script = "import sys, biasaudit.api; print({'torch', 'transformers'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr
