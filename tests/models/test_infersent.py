import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from bench.contracts.toy import defended, fit
from bench.models.infersent import InferSent, MaxPooledBiLstm
from bench.runner.plan import plan
from bench.runner.training import Training
from bench.spec.flags import Flags


def test_the_encoder_equals_torch_s_packed_bidirectional_lstm():
    torch.manual_seed(0)
    ours, theirs = MaxPooledBiLstm(5, 4), torch.nn.LSTM(5, 4, batch_first=True, bidirectional=True)
    leftward = {f"{name}_reverse": value for name, value in ours.leftward.state_dict().items()}
    theirs.load_state_dict(ours.rightward.state_dict() | leftward)
    vectors, lengths = torch.randn(3, 6, 5), torch.tensor([6, 3, 1])
    states = theirs(pack_padded_sequence(vectors, lengths, batch_first=True))[0]
    expected = pad_packed_sequence(states, batch_first=True, padding_value=-9)[0].amax(1)
    torch.testing.assert_close(ours(vectors, torch.arange(6) < lengths[:, None]), expected)


def test_the_vectors_stay_frozen(tmp_path):
    defense = defended("orig", "infersent", pairs=True)
    before = defense.model.embedding.weight.clone()
    fit(defense, tmp_path / "state", pairs=True)
    assert torch.equal(defense.model.embedding.weight, before)


def test_the_defaults_are_the_paper_s_and_smaller_on_the_toy_data(tmp_path):
    (tmp_path / "pairs.csv").write_text("premise,hypothesis,label\n" + "a,b,x\nc,d,y\n" * 9)
    planned = plan(Flags(dataset="pairs.csv,toy-nli", model="infersent"))
    paper, toy = (Training(cell) for (cell,) in planned)
    assert (InferSent.Settings().units, InferSent.Settings().hidden) == (2048, 512)
    assert paper.settings.to_dict() == {
        **{"epochs": 20, "rows": None, "batch_size": 64, "optimiser": "sgd", "learning_rate": 0.1},
        **{
            "schedule": "plateau",
            "weight_decay": 0,
            "clip": 0,
            "clip_norm": 5,
            "precision": "float32",
        },
        **{"tokens": None, "validation_rows": None, "vector_rate": 1.0},
    }
    assert (toy.settings.optimiser, toy.blueprint.model.settings.units) == ("adam", 32)
