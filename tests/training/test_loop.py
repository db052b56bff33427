import pytest
import torch

from bench import BenchError
from bench.contracts.toy import CELLS, defended, fit


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("defense", sorted({one for _, one, pairs in CELLS if not pairs}))
@pytest.mark.parametrize("stop_at", [0.1, 0.5, 0.9])
@pytest.mark.slow
def test_a_stopped_training_resumes_to_the_same_weights(defense, stop_at, tmp_path):
    model = "bow" if defense == "minimax" else "lstm"
    unbroken, stopped, resumed = (defended(defense, model, dropout=0.3) for _ in range(3))
    expected = fit(unbroken, tmp_path / "unbroken")

    def losses(batch, progress, rng):
        if progress.share >= stop_at:
            raise KeyboardInterrupt
        return type(stopped).losses(stopped, batch, progress, rng)

    stopped.losses = losses
    with pytest.raises(KeyboardInterrupt):
        fit(stopped, tmp_path / "state")
    assert (tmp_path / "state").exists() == (stop_at > 1 / 3)
    assert fit(resumed, tmp_path / "state").scores == expected.scores
    assert_same_weights(resumed, unbroken)


def test_the_epoch_kept_is_the_best_by_the_defense_s_own_score(tmp_path):
    defense, scores = defended(), iter([0.2, 0.2, 0.9, 0.9, 0.5, 0.5])
    defense.validate = lambda batch, rng: torch.tensor([next(scores)])
    assert fit(defense, tmp_path / "three").best_epoch == 2
    shorter = defended()
    shorter.validate = lambda batch, rng: torch.ones(1)
    fit(shorter, tmp_path / "two", epochs=2)
    assert_same_weights(defense, shorter)
    # Also when the best epoch has to come back from the file.
    resumed = defended()
    fit(resumed, tmp_path / "three")
    assert_same_weights(resumed, shorter)


def test_words_that_training_never_saw_keep_their_vectors(tmp_path):
    defense = defended()
    before = defense.model.embedding.weight.detach().clone()
    fit(defense, tmp_path / "state", weight_decay=0.01)
    moved = (defense.model.embedding.weight != before).any(1)
    assert moved[defense.vocabulary.id_of("good")]
    assert not moved[defense.vocabulary.id_of("decent")]


def test_the_seed_matters_and_the_caller_s_generator_is_left_alone(tmp_path):
    one, other = defended(dropout=0.3), defended(dropout=0.3)
    state = torch.get_rng_state()
    fit(one, tmp_path / "one", seed=1)
    assert (torch.get_rng_state() == state).all()
    fit(other, tmp_path / "other", seed=2)
    assert (one.model.classifier[0].weight != other.model.classifier[0].weight).any()


def test_a_loss_that_is_not_a_number_stops_the_run(tmp_path):
    defense = defended()
    defense.losses = lambda batch, *_: [defense.clean_logits(batch).sum() * float("nan")]
    with pytest.raises(BenchError, match="diverged in epoch 1"):
        fit(defense, tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_an_epoch_of_the_warm_up_is_never_kept(tmp_path):
    defense, scores = defended("dne", pairs=True), iter([0.9] * 4 + [0.6] * 2 + [0.5] * 2)
    defense.validate = lambda batch, rng: torch.tensor([next(scores)])
    assert fit(defense, tmp_path / "state", pairs=True, epochs=4).best_epoch == 3


def test_a_plateau_ends_the_training_once_the_rate_is_below_its_floor(tmp_path):
    defense = defended()
    defense.validate = lambda batch, rng: torch.ones(1)
    history = fit(defense, tmp_path / "state", epochs=20, schedule="plateau", learning_rate=0.1)
    # Six stalls after the first epoch: 0.1 / 5**6 is the first rate below 1e-5.
    assert len(history.scores) == 7
