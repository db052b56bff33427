import numpy as np
import pytest
import torch
from toy import DEFENSES, MODELS, batch_of, defended

import bench

pytestmark = [
    pytest.mark.parametrize("defense", DEFENSES),
    pytest.mark.parametrize("model", MODELS),
]
HAS_GPU = torch.cuda.is_available() or torch.backends.mps.is_available()


def test_no_tensor_is_made_without_a_device(model, defense):
    """With `meta` as the default, a tensor that ignores the model's device has no data."""
    module, rng = defended(defense, model, dropout=0.3), np.random.default_rng(0)
    batch = batch_of(module, ["a good film", "bad"], [1, 0])
    with torch.device("meta"):
        for loss in module.train().losses(batch, 0, rng):
            loss.backward()
            assert np.isfinite(loss.item())
        assert len(module.eval().validate(batch, rng).tolist()) == 2
        for victim in (module.victim(), module.victim().stand_in()):
            assert np.isfinite(victim.predict(batch.texts, np.arange(2))).all()


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_a_model_trained_on_the_gpu_predicts_the_same_on_the_cpu(model, defense, small):
    flags = small | {"model": model, "defense": defense, "device": "auto"}
    records = bench.run(**flags, attack="all")
    assert not records[0].model.training.device.startswith("cpu")
    assert not any(record.counts.error for record in records)
    texts = [outcome.text for outcome in records[0].outcomes]
    cpu, gpu = (bench.load(records[0].id, device=name).predict(texts) for name in ("cpu", "auto"))
    np.testing.assert_allclose(gpu, cpu, atol=5e-3)
