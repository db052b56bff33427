import numpy as np
import pytest
import torch
from bench.defenses.dne.hulls import BatchHulls, Hulls
from bench.defenses.ensemble import cbw_d
from scipy.optimize import nnls
from torch.nn.functional import cross_entropy

from bench import Progress, Words
from bench.contracts.toy import CPU, START, batch_of, defended
from bench.runner.inputs import Inputs
from bench.runner.plan import Planner
from bench.spec.flags import Flags
from harness import backpropagated

# Word 2 has the substitutes 3 and 4, which lead on to 5 and 6, and back. Word 7 is three hops off.
SUBSTITUTES = [[], [], [3, 4], [5, 2, 4], [6], [7], [], []]


def points(hulls, words, vectors):
    around = hulls.around(Words(torch.tensor(words)))
    weights = around.draw(torch.arange(len(words)))
    return around.mix(vectors[around.distinct_words], weights)


@pytest.mark.parametrize(("outer", "vertices"), [(None, [2, 3, 4]), (0.5, [2, 3, 4, 5, 6])])
def test_sampled_points_lie_in_their_hull(outer, vertices):
    vectors = torch.randn(8, 20, generator=torch.Generator().manual_seed(0))
    drawn = points(Hulls(SUBSTITUTES, 1.0, outer), [[2, 6, 0]] * 50, vectors)
    system = np.vstack([vectors[vertices].T, np.ones(len(vertices))])
    solved = [nnls(system, np.append(point, 1)) for point in drawn[:, 0].numpy()]
    assert max(residual for _, residual in solved) < 1e-5
    assert (np.mean([weights for weights, _ in solved], axis=0) > 0.05).all()
    assert (drawn[:, 1] == vectors[6]).all()
    assert not drawn[:, 2].any()


@pytest.mark.parametrize(
    ("inner", "outer"), [(1.0, 0.5), (0.1, 0.01), (0.1, 0.002), (0.002, 0.002)]
)
def test_weights_have_the_dirichlet_s_mean_and_variance(inner, outer):
    count = 200_000
    weights = points(Hulls(SUBSTITUTES, inner, outer), [[2] * count], torch.eye(8))[0].double()
    alpha = np.array([0, 0, inner, inner, inner, outer, outer, 0])
    mean = alpha / alpha.sum()
    variance = mean * (1 - mean) / (alpha.sum() + 1)
    # Five standard errors; a squared deviation is at most 1, which bounds the variance's.
    tolerance = 5 * np.sqrt(variance / count)
    assert (np.abs(weights.mean(0).numpy() - mean) <= tolerance).all()
    assert (np.abs(weights.var(0).numpy() - variance) <= tolerance).all()


def test_a_step_has_its_length_for_each_word_even_when_the_gradient_is_tiny():
    around = Hulls(SUBSTITUTES, 1.0).around(Words(torch.tensor([[4, 5, 6]])))
    gradient = torch.tensor([3.0, -4.0, 3e-30, 4e-30, 0.0])
    moved = around.ascend(torch.zeros(5), gradient, length=10)
    assert moved.tolist() == pytest.approx([6, -8, 6, 8, 0])


@pytest.mark.parametrize("coordinated", [True, False])
@pytest.mark.parametrize("model", ["bow", "cnn", "lstm", "bert"])
def test_each_small_adversarial_step_raises_the_loss(model, coordinated):
    defense = defended("dne", model, alpha=1.0, step_size=0.1, coordinated=coordinated)
    drawn, *later = backpropagated(defense, ["a good film", "bad plot , awful"], [1, 0])
    # Each later point carries a third of the weight.
    assert len(later) == 3
    assert drawn < 3 * later[0] < 3 * later[1] < 3 * later[2] < drawn * 1.1


def words_with_gradient(**settings):
    defense = defended("dne", alpha=1.0, **settings)
    backpropagated(defense, ["the great"], [1])
    rows = defense.model.embedding.weight.grad.to_dense().abs().sum(1).nonzero().flatten()
    return {defense.vocabulary.words[row] for row in rows}


def test_the_gradient_reaches_every_vertex_of_the_hull():
    assert words_with_gradient() == {"the", "great", "fine", "grand", "okay", "good"}
    assert words_with_gradient(hops=1) == {"the", "great", "fine", "grand"}


def test_the_authors_ablation_leaves_the_drawn_point_coordinated():
    defense = defended("dne", alpha=1.0, coordinated=False)
    table, reached = defense.model.embedding.weight, []
    for loss in defense.losses(batch_of(defense, ["great"], [1]), START, np.random.default_rng(0)):
        table.grad = None
        loss.backward()
        reached.append(int(table.grad.to_dense().any(1).sum()))
    assert reached == [5, 1, 1, 1]


@pytest.mark.parametrize("training", [True, False])
def test_every_step_is_the_authors_on_the_gradient_of_the_whole_loss(training, monkeypatch):
    monkeypatch.setattr("bench.defenses.dne.STEP_FLOOR", 0.01)
    defense, moves = defended("dne", alpha=1.0, hops=1, step_size=1), []
    batch, ascend = batch_of(defense, ["great"], [1]), BatchHulls.ascend

    def noted(hulls, eta, *rest):
        moves.append((eta, ascend(hulls, eta, *rest).detach()))
        return moves[-1][1].clone()

    monkeypatch.setattr(BatchHulls, "ascend", noted)
    if training:
        backpropagated(defense.train(), ["great"], [1])
    else:
        defense.validate(batch, np.random.default_rng(0))
    ids = torch.tensor([defense.vocabulary.id_of(word) for word in ("great", "fine", "grand")])
    assert len(moves) == 3
    for eta, moved in moves:
        point = eta.requires_grad_().softmax(0) @ defense.model.embed(ids)
        loss = cross_entropy(defense.model.classify(point[None, None], batch.words), batch.labels)
        (gradient,) = torch.autograd.grad(loss, eta)
        torch.testing.assert_close(moved, eta + gradient / (gradient.norm() + 0.01))


def test_a_word_whose_gradient_is_below_the_floor_hardly_moves():
    around = Hulls(SUBSTITUTES, 1.0).around(Words(torch.tensor([[4, 5, 6]])))
    gradient = torch.tensor([3e-6, -4e-6, 3e-9, 4e-9, 0.0])
    moved = around.ascend(torch.zeros(5), gradient, length=10, floor=1e-6)
    assert moved.tolist() == pytest.approx([5, -40 / 6, 0.03 / 1.005, 0.04 / 1.005, 0], rel=1e-5)


@pytest.mark.parametrize(("model", "epochs"), [("bow", 2), ("bert", 0)])
def test_a_transformer_does_not_warm_up(model, epochs):
    planner = Planner(Flags(dataset="toy-nli", model=model, defense="dne"), Inputs(CPU))
    ((cell,),) = planner.specs()
    assert cell.settings()["dne.warm_up"] == epochs


def test_the_coordinated_update_changes_no_point():
    losses = [
        backpropagated(defended("dne", coordinated=coordinated), ["a good film"], [1])
        for coordinated in (True, False)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


@pytest.mark.parametrize(("steps", "passes"), [(3, 4), (0, 1)])
def test_a_batch_takes_one_pass_for_each_point(steps, passes):
    defense, calls = defended("dne", steps=steps), []
    defense.model.classifier.register_forward_hook(lambda *_: calls.append(1))
    backpropagated(defense, ["a good film"], [1])
    assert len(calls) == passes


def test_words_without_substitutes_give_the_clean_loss_twice():
    defense = defended("dne")
    batch = batch_of(defense, ["the cast is"], [1])
    clean = cross_entropy(defense.clean_logits(batch), batch.labels).item()
    assert sum(backpropagated(defense, ["the cast is"], [1])) == pytest.approx(2 * clean)


def test_cbw_d_on_a_worked_example():
    # Weights: 0.5³ + 0.6³ = 0.341, and 0.2³ + 0.3³ = 0.035.
    draws = torch.tensor([[[0.7, 0.2, 0.1], [0.2, 0.5, 0.3]]])
    expected = [0.2457 / 0.376, 0.0857 / 0.376, 0.0446 / 0.376]
    assert cbw_d(draws.log(), 3).exp()[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_cbw_d_of_nothing_but_ties_is_a_tie():
    assert cbw_d(torch.full((1, 16, 2), 0.5).log(), 3).exp()[0].tolist() == pytest.approx([0.5] * 2)


def read_by_the_model(defense, victim, text):
    seen = []
    hook = defense.model.classifier.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    victim.predict([text], np.array([0]))
    hook.remove()
    vectors = defense.model.embedding.weight.detach()
    return seen[0], vectors[[defense.vocabulary.id_of(w) for w in ("great", "fine", "grand")]]


def test_the_ensemble_draws_sixteen_points_from_the_one_hop_hull():
    defense = defended("dne", alpha=1.0)
    seen, corners = read_by_the_model(defense, defense.victim(), "great")
    assert len(seen.unique(dim=0)) == 16
    system = np.vstack([corners.T, np.ones(3)])
    assert max(nnls(system, np.append(point, 1))[1] for point in seen.numpy()) < 1e-5


def test_prediction_at_the_means_is_one_pass_on_the_mean_of_the_hull():
    defense = defended("dne", predict="mean")
    seen, corners = read_by_the_model(defense, defense.victim(), "great")
    torch.testing.assert_close(seen, corners.mean(0, keepdim=True))


def test_the_stand_in_reads_the_mean_of_the_hull():
    defense = defended("dne")
    seen, corners = read_by_the_model(defense, defense.victim().stand_in(), "great")
    torch.testing.assert_close(seen[0], corners.mean(0))


@pytest.mark.parametrize(
    ("pairs", "epoch", "epochs", "terms"),
    [(True, 1, 9, 1), (True, 2, 9, 4), (True, 1, 3, 4), (True, 0, 1, 4), (False, 0, 9, 4)],
)
def test_only_pairs_warm_up_and_never_for_most_of_the_training(pairs, epoch, epochs, terms):
    example = ("a film", "good") if pairs else "good"
    progress = Progress(epoch, epochs, 0.0)
    assert len(backpropagated(defended("dne", pairs=pairs), [example], [1], progress)) == terms
