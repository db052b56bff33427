"""Against the real library. `make test-textattack` runs these in its environment."""

import importlib.util
import random

import pytest

import bench
from bench.contracts.toy import TABLE, flips_when, reviews, weighted
from bench.victims.function_victim import FunctionVictim
from harness import evaluator_of

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("textattack") is None, reason="run by `make test-textattack`"
)
# One sense of two words, in the format of WordNet's files.
WORDNET = {
    "data.adj": "  1 WordNet 3.0 Copyright\n00000026 00 a 02 good 0 fine 0 000 | of quality\n",
    "index.adj": "fine a 1 0 1 0 00000026\ngood a 1 0 1 0 00000026\n",
    "lexnames": "00\tadj.all\t3\n",
}


@pytest.fixture
def nltk_data(tmp_path, monkeypatch):
    """NLTK's resources in miniature. It looks nowhere else, and downloads nothing."""
    bench.import_textattack()
    import nltk

    monkeypatch.setattr(nltk.data, "path", [str(tmp_path / "nltk_data")])
    monkeypatch.setattr(nltk, "download", lambda *arguments, **options: False)

    def supply():
        parts = ("adj", "adv", "noun", "verb")
        empty = [name for p in parts for name in (f"data.{p}", f"index.{p}", f"{p}.exc")]
        files = dict.fromkeys([*empty, "index.sense", "cntlist.rev"], "") | WORDNET
        files = {f"wordnet/{name}": text for name, text in files.items()}
        for name, text in (files | {"stopwords/english": "a\nthe\n", "omw-1.4/README": ""}).items():
            (path := tmp_path / "nltk_data/corpora" / name).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(text)

    yield supply
    # A corpus that was read remembers its folder, which the next test may not open.
    for corpus in (nltk.corpus.stopwords, nltk.corpus.wordnet):
        vars(corpus).get("_unload", lambda: None)()


def attacked(recipe, examples, **flags):
    def predict(batch):
        return flips_when(lambda text: "good" not in text)(
            [e if isinstance(e, str) else e[1] for e in batch]
        )

    return bench.evaluate(
        predict, examples, [1] * len(examples), attack=f"textattack:{recipe}", **flags
    )


def test_a_recipe_says_what_it_lacks_and_then_runs_under_the_referee(nltk_data):
    with pytest.raises(bench.InputError, match=r"recipe deepwordbug lacks.*stopwords"):
        attacked("deepwordbug", ["good"])
    with pytest.raises(bench.InputError, match="with one of: a2t"):
        attacked("deepwordbugg", ["good"])
    nltk_data()

    by_words = attacked("pwws", ["a  good film"])
    assert (by_words.outcomes[0].adversarial, by_words.attack.own_threat) == ("a  fine film", True)
    by_letters = attacked(
        "deepwordbug", [("a good film", "so good"), ("a", "good good")], max_swaps=1
    )
    fooled, held = sorted(by_letters.outcomes, key=lambda outcome: outcome.row)
    assert (fooled.status, fooled.swaps[0].old, held.status) == ("fooled", "good", "held")
    assert by_letters.counts.refused == 0
    # If these change, raise the version of the attack `textattack`.
    assert (by_letters.versions, fooled.adversarial, by_letters.cost.queries) == (
        {},
        "so gDood",
        18,
    )
    assert attacked("deepwordbug", ["so good"], protect=["good"]).counts.held == 1


def test_a_trained_model_is_a_model_wrapper(small):
    model = bench.load(bench.run(**small)[0].id)
    wrapper, texts = model.for_textattack(), [text for text, _ in reviews(6)]
    assert isinstance(wrapper, bench.import_textattack().models.wrappers.ModelWrapper)
    assert wrapper(texts) == pytest.approx(model.predict(texts))


def test_its_greedy_search_reaches_the_verdicts_of_pwws():
    """On an additive model, where a word's best substitute does not depend on the other swaps."""
    from benchmarks.theirs import outcomes

    rng = random.Random(0)
    weights = {word: rng.gauss(0, 1) for word in sorted({*TABLE}.union(*TABLE.values()))}
    model = weighted(weights, bias=5)
    texts = [" ".join(rng.choices([*TABLE, "the"], k=rng.randint(5, 20))) for _ in range(80)]
    record = bench.evaluate(model, texts, [1] * 80, attack="pwws", synonyms=TABLE)
    ours = [o.status == "held" for o in sorted(record.outcomes, key=lambda outcome: outcome.row)]
    victim = FunctionVictim(model, texts)
    assert (
        outcomes(evaluator_of(victim, texts, TABLE), "pwws", bench.model_wrapper(victim), 64)[0]
        == ours
    )
    assert min(record.counts.held, record.counts.fooled) >= 10


def test_a_recipe_obeys_the_goal(nltk_data):
    """Any typo brings the probability from 0.9 to 0.7, which only a threshold makes a mistake."""
    nltk_data()

    def predict(texts):
        return [[0.1, 0.9] if "splendid" in text else [0.3, 0.7] for text in texts]

    flags = {"attack": "textattack:deepwordbug", "synonyms": TABLE}
    fooled = [
        bench.evaluate(predict, ["a splendid film"], [1], threshold=one, **flags).counts.fooled
        for one in (None, "1=0.6", "1=0.8")
    ]
    assert fooled == [0, 0, 1]
