import numpy as np
import pytest
import torch
import transformers

import bench
from bench.contracts.toy import CPU, TABLE, write_csv
from bench.victims.adapters.hub import HubVictim
from checkpoints import save_classifier


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_it_gives_what_transformers_gives_for_each_text_alone(kind, tmp_path):
    folder = save_classifier(tmp_path / "model", kind)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = ["A good iPhone", "", "so so", "the plot was bad " * 99]
    for examples in (texts, [("a film", text) for text in texts]):
        expected = []
        for one in examples:
            sentences = [[one]] if isinstance(one, str) else [[part] for part in one]
            inputs = tokenizer(*sentences, truncation=True, max_length=64, return_tensors="pt")
            with torch.no_grad():
                expected.append(network(**inputs).logits[0].log_softmax(-1))
        scores = HubVictim(folder, CPU).predict(examples, np.zeros(4, int))
        np.testing.assert_allclose(scores, torch.stack(expected), atol=1e-5)


def run(tmp_path, rows, labels=("neg", "pos"), **flags):
    folder = save_classifier(tmp_path / "model", labels=labels)
    write_csv(tmp_path / "data.csv", rows)
    return bench.run(dataset="data.csv", model=str(folder), synonyms=TABLE, **flags)[0]


@pytest.mark.slow
def test_a_long_review_costs_no_query_on_unread_words_and_is_counted(tmp_path):
    rows = [("plot " * 5000, label) for label in ("neg", "pos")]
    record = run(tmp_path, rows, attack="pwws", max_swaps=1)
    assert (record.model.texts_cut, record.model.name) == (2, "hf:model")
    # The original, and a swap and a blank for each of the 62 words between [CLS] and [SEP].
    assert max(outcome.queries for outcome in record.outcomes) == 1 + 2 * 62


def test_classes_are_matched_by_name_and_never_guessed(tmp_path):
    rows = [("a good film", "Pos"), ("bad", "neg")]
    assert run(tmp_path, rows, labels=("POS", "NEG")).dataset.labels == ["Pos", "neg"]
    with pytest.raises(bench.InputError, match=r"calls its classes good, poor.*--labels"):
        run(tmp_path, rows, labels=("good", "poor"))
    numbered = run(tmp_path, [("a", 1), ("b", 0)], labels=("LABEL_0", "LABEL_1"))
    assert numbered.dataset.labels == ["0", "1"]
