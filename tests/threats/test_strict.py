"""`strict`: its lexical rules, its passes against plain ones, and its cache."""

import pytest
import torch
import transformers

import bench
from bench.contracts.toy import TABLE, offline, threat_model, tiny
from bench.core import packed
from bench.threats import fit, states
from bench.threats.fit import Judges
from bench.threats.strict import Strict
from bench.threats.text.english import may_follow, shared_forms
from bench.threats.text.synonyms import load_synonyms
from bench.threats.text.tokens import Tokens
from bench.threats.threat_model import OutsideThreatModel


@pytest.mark.parametrize(
    ("word", "other", "fits"),
    [
        ("boring", "tedious", True),
        ("films", "movies", True),
        ("film", "movies", False),
        ("characters", "character", False),
        ("quickly", "rapid", False),
        ("clooney", "clone", False),
        ("too", "so", False),
        ("would", "should", False),
    ],
)
def test_a_substitute_has_the_word_s_part_of_speech_and_inflection(word, other, fits):
    assert bool(shared_forms(word, other)) == fits


def test_the_article_must_still_fit():
    assert (may_follow("a", "unanimous"), may_follow("an", "unanimous")) == (True, False)
    after_an = [
        word
        for word in ("awful", "honest", "useful", "poor", "unimportant")
        if may_follow("an", word)
    ]
    after_a = [
        word for word in ("awful", "honest", "useful", "poor", "unique") if may_follow("a", word)
    ]
    assert (after_an, after_a) == (["awful", "honest", "unimportant"], ["useful", "poor", "unique"])


def swappable(text):
    return [own[0] for own in threat_model("strict").options_in(Tokens(text)) if len(own) > 1]


def test_names_are_left_alone():
    assert swappable("Good acting in Bad Boys, so bad. Good Will Hunting is a FILM") == [
        "Good",
        "bad",
        "FILM",
    ]


def test_a_long_text_is_read_by_sentences_and_only_as_far_as_needed(monkeypatch):
    text, asked, fitting = "the film was so good and the cast was fine . " * 40, [], Strict.fitting
    monkeypatch.setattr(Strict, "fitting", lambda *a: asked.append(max(a[2])) or fitting(*a))
    options = threat_model("strict").options_in(Tokens(text), 150)
    assert options[:11] == options[132:143] and ("film", "movie") in options
    assert len(asked) == 2 and max(asked) < 200


@pytest.fixture
def masked(tmp_path):
    """A folder with a model of three layers, whose biases are not 0."""
    config = transformers.AutoConfig.from_pretrained(tiny("masked"), num_hidden_layers=3)
    torch.manual_seed(0)
    network = transformers.AutoModelForMaskedLM.from_config(config)
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    network.save_pretrained(folder := tmp_path / "masked")
    transformers.AutoTokenizer.from_pretrained(tiny("masked")).save_pretrained(folder)
    fit._memories_of.cache_clear()
    return str(folder)


def swaps_of(judges):
    places = [("the film was", "lousy", " !"), ("", "good", " plot , so bad")]
    pieces = judges.pieces(" fine poor")
    return [(judges.place(*place), piece) for place in places for piece in pieces]


@pytest.mark.parametrize("layers", ["known", "unknown", "misread"])
def test_its_passes_equal_plain_ones(layers, masked, monkeypatch):
    if layers == "unknown":
        monkeypatch.setattr(states, "stack_of", lambda _: None)
    elif layers == "misread":
        monkeypatch.setattr(packed, "_finish", lambda _, attended, __: attended)
    monkeypatch.setattr(states, "PIECES_A_PASS", 24)
    judges, fluency, moved = Judges(masked, tiny("bert"), "cpu"), [], []
    network = transformers.AutoModelForMaskedLM.from_pretrained(masked)
    encoder = transformers.AutoModel.from_pretrained(tiny("bert"))

    @torch.no_grad()
    def plain(text, network=network):
        ids = judges.tokenizer(text, return_tensors="pt")["input_ids"]
        return network(ids, output_hidden_states=True)

    for text, word, left, right in (
        ("the film was {} !", "lousy", 4, 2),
        ("{} plot , so bad", "good", 1, 5),
    ):
        scores = plain(text.format("[MASK]")).logits[0, left].log_softmax(-1)
        for other in ("fine", "poor"):
            fluency.append(float(scores[judges.tokenizer.convert_tokens_to_ids(other)]))
            old, new = (plain(text.format(one)).hidden_states[-2][0] for one in (word, other))
            around = torch.cat([old[:left] - new[:left], old[-right:] - new[-right:]])
            moved.append(float(around.norm().log()))
    assert judges.fluency(swaps_of(judges)) == pytest.approx(fluency, abs=1e-4)
    assert judges.disturbance(swaps_of(judges)) == pytest.approx(moved, abs=1e-3)
    assert len(judges._language._layers) == (3 if layers == "known" else 0)
    vectors = [plain(word, encoder)[0][0].mean(0) for word in ("lousy", "poor")]
    alike = float(torch.cosine_similarity(*vectors, dim=0))
    assert judges.likeness([("lousy", "poor"), ("so", "so")]) == pytest.approx([alike, 1], abs=1e-5)


def test_a_second_table_pays_only_for_new_swaps_and_other_weights_for_all(masked, monkeypatch):
    texts, passes = [], states._passes
    monkeypatch.setattr(states, "_passes", lambda own: texts.extend(own) or passes(own))

    def passes_for(count):
        judges = Judges(masked, tiny("bert"), "cpu")
        assert judges._language  # Its trial is not counted.
        texts.clear()
        judges.fluency(swaps := swaps_of(judges)[:count])
        judges.disturbance(swaps)
        return len(texts)

    # The masked text, the original, and the swap.
    assert [passes_for(1), passes_for(2), passes_for(2)] == [3, 1, 0]
    network = transformers.AutoModelForMaskedLM.from_pretrained(masked)
    network.get_input_embeddings().weight.data = network.get_input_embeddings().weight.data * 2
    network.save_pretrained(masked)
    monkeypatch.setattr(fit, "MOST_BYTES", 0)  # Then it keeps only the last of each kind.
    assert [passes_for(2), passes_for(2)] == [4, 1]


def test_the_referee_refuses_a_swap_of_the_table_that_does_not_fit():
    model = threat_model("strict")
    assert model.swaps_between("so awful", "so poor")
    with pytest.raises(OutsideThreatModel, match="does not fit"):
        model.swaps_between("an awful film", "an poor film")


def test_what_fits_is_worked_out_once_for_all_victims(small, monkeypatch):
    texts, fitting = [], Strict.fitting
    monkeypatch.setattr(Strict, "fitting", lambda *a: texts.append(a[1].text) or fitting(*a))
    flags = small | {"threat": "strict", "examples": 6, "set": small["set"] | offline("strict")}
    (record,) = bench.run(**flags, attack="pwws")
    bench.run(**flags | {"model": "cnn"}, attack="auto")
    assert sorted(texts) == sorted({outcome.text for outcome in record.outcomes})
    assert all(s.new in TABLE[s.old] for outcome in record.outcomes for s in outcome.swaps)


def test_a_model_that_takes_no_mask_is_refused(small):
    settings = offline("strict") | {"strict.language_model": tiny("gpt2")}
    with pytest.raises(bench.InputError, match="no masked language model"):
        bench.run(**small | {"set": settings}, threat="strict", attack="pwws")


@pytest.mark.slow
def test_with_its_own_models_it_keeps_sense_and_drops_nonsense():
    table = {"boring": ["tedious", "drilling"], "film": ["movie", "membrane"], "bad": ["corky"]}
    threat = Strict(Strict.Settings(), load_synonyms(table), "cpu")
    tokens = Tokens("The film is boring, and the acting is bad.")
    offered = dict(enumerate(map(threat.substitutes, tokens.texts)))
    assert {n: own for n, own in threat.fitting(tokens, offered).items() if own} == {
        1: ["movie"],
        3: ["tedious"],
    }
