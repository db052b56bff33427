import numpy as np
import pytest
import torch
from bench.attacks import language_model
from bench.attacks.language_model import LanguageModel, window

import bench
from bench import Target
from bench.contracts.toy import CPU, TABLE, attack_texts, flips_when, offline, tiny
from bench.threats.text.synonyms import load_synonyms
from bench.threats.threat_model import ThreatModel

TEXT = "Good cast, so the (film) was quite a bad one , is the plot so awful"


def target_of(text, table=TABLE):
    return Target.under(ThreatModel(load_synonyms(table)), 0, text, 1)


def plain_falls(model, target, words):
    """Each window on its own, with nothing shared."""

    def log_probability(text):
        pieces = torch.tensor([[model.start, *model.tokenizer(text)["input_ids"]]])
        scores = model.network(pieces).logits[0, :-1].log_softmax(-1)
        return scores.gather(1, pieces[0, 1:, None]).sum().item()

    for position, (original, *others) in enumerate(target.options):
        left, right = window(target, position, words)
        yield [
            log_probability(left + original + right) - log_probability(left + s + right)
            for s in others
        ]


def test_a_window_is_six_words_of_the_original_on_each_side():
    target = target_of("1 2, 3 4 5 6 7 good 1 2 3 4 5, 6 7")
    assert window(target, 0, 6) == ("2, 3 4 5 6 7 ", " 1 2 3 4 5, 6")
    assert window(target_of("(good)."), 0, 6) == ("(", ").")


@pytest.mark.parametrize("pieces_a_pass", [30, 400])
def test_sharing_the_left_side_changes_no_score(pieces_a_pass, monkeypatch):
    monkeypatch.setattr(language_model, "PIECES_A_PASS", pieces_a_pass)
    model = LanguageModel(tiny("gpt2"), CPU)
    target = target_of(TEXT, TABLE | {"cast": [f"crew{n}" for n in range(15)]})
    shared = model.falls(target, range(len(target.positions)), 6)
    for ours, plain in zip(shared, plain_falls(model, target, 6), strict=True):
        assert ours == pytest.approx(plain, abs=1e-3)


def test_the_left_side_is_read_once_for_all_substitutes():
    model, read = LanguageModel(tiny("gpt2"), CPU), []
    model.network.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: read.extend(ids[0][0].tolist())
    )
    model.falls(target_of("so the cast was good ."), [0], 6)
    assert read.count(model.tokenizer(" cast")["input_ids"][0]) == 1


def test_the_search_tries_only_what_fits_and_the_record_gives_the_share_removed():
    target, asked = target_of(TEXT), set()
    falls = list(plain_falls(LanguageModel(tiny("gpt2"), CPU), target, 6))
    threshold = np.sort(np.concatenate(falls))[2:4].mean()
    fitting = {
        (index, word)
        for index, (_, *others), row in zip(target.positions, target.options, falls, strict=True)
        for word, fall in zip(others, row, strict=True)
        if fall <= threshold
    }

    def watching(text):
        pairs = enumerate(zip(target.tokens, target_of(text).tokens, strict=True))
        asked.update((index, new.text) for index, (old, new) in pairs if old.text != new.text)

    record, _ = attack_texts(
        flips_when(watching), [TEXT], TABLE, "ga-lm", set={"ga-lm.threshold": threshold}
    )
    assert asked == fitting
    assert record.metrics["substitutes_removed"].value == 6 / 9


def test_the_filter_shows_its_progress_before_the_first_verdict(monkeypatch, capsys):
    monkeypatch.setattr("bench.core.progress.SECONDS_BETWEEN_LINES", 0)
    attack_texts(flips_when(lambda _: False), [TEXT] * 3, TABLE, "ga-lm")
    said = capsys.readouterr().err
    assert said.index("Narrowing the substitutes: 1 of 3") < said.index("Attacking with ga-lm")


def test_when_nothing_fits_the_example_holds():
    record, (outcome,) = attack_texts(
        flips_when(lambda text: text != TEXT), [TEXT], TABLE, "ga-lm", set={"ga-lm.threshold": -1e6}
    )
    assert (outcome.status, outcome.stopped) == ("held", "nothing-to-swap")
    assert "left out 100% of the substitutes" in record.warnings[0]


def test_the_filter_is_computed_once_for_all_victims(small, monkeypatch):
    texts, falls = [], LanguageModel.falls
    monkeypatch.setattr(
        LanguageModel, "falls", lambda m, t, *a: texts.append(t.text) or falls(m, t, *a)
    )
    flags = small | {"set": small["set"] | offline("ga-lm")}
    bench.run(**flags, defense="orig,adv", attack="ga-lm", examples=6)
    assert len(texts) == len(set(texts)) >= 5
