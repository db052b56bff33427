"""What `normalise` does with the spellings of `disguise`, and with writing that resembles them."""

from itertools import product
from time import process_time
from unicodedata import normalize

import pytest
from bench.defenses.normalise import Normalise
from bench.defenses.normalise.respelling import LETTERS_OF
from hypothesis import example, given
from hypothesis import strategies as st

import bench
from bench.threats.disguise import Disguise
from bench.threats.text.skeleton import STAND_INS
from bench.threats.text.tokens import Swap, apply_swaps

NORMALISE = Normalise(bench.Settings(), None)


def purified(text):
    return NORMALISE.purify(text, None)


def tags(text):
    return "".join(chr(0xE0000 + ord(one)) for one in text)


def indicators(text):
    return "".join(chr(ord(one) - ord("A") + 0x1F1E6) if one.isupper() else one for one in text)


ORDINARY = [
    "Opération impossible : référence générale créée, précédé de l'élément téléphoné",
    "la colonne est marquée NOT NULL dans la table",
    "Die Schifffahrt ist für Präsident Müller schön",
    "Tôi có thể bán thêm cá, thật thế. Nó ở U-ru-guay",
    "Vrátit přímé přepnutí. Máte nový mail, Máté",
    "Ẹ káàbọ̀, ọ̀rẹ́ mi. Jäääär",
    "यह फ़िल्म बहुत अच्छी है, क्\u200dष",
    "السَّلَامُ عَلَيْكُمْ \u200fShift و \u202aGTK\u202c",
    "ภาพยนตร์\u200bเรื่องนี้ดีที่สุด",
    "за\u0301мок и замо\u0301к, %cфайл, 2xскорость, iPhoneом",
    "ᾆσμα ᾄδω",
    "葛\U000e0100城の１２月、①を選ぶ",
    "/bɪt/ /ʃɪp/ [ʀuʒ] [tʰin] [t\u0361ʃæ\u0303ː] ʀ",
    f"🏴{tags('gbsct')}\U000e007f {indicators('FREE USUSU GB')} 🅰\ufe0f 🅰🅱 ☺\ufe0e #\ufe0f\u20e3",
    "the mean x\u0304 of v\u0332 is xⁿ + aᵢⱼ ≠ Tₘₐₓ (a+b)ⁱⁿ on the 1ˢᵗ, see ⒜ and Mᵐᵉ",
    "Your code is A1D5, or 5A1E for the room",
    "the B2B mp3 of H2O and CaCO3 is a 4x4, 1st in the U.S.A. at 5am for 10p, 50ft up, 80th",
    "it is a b c or x y z or a e i o u, a s d f and x x x",
    "the café has my résumé, a naïve exposé of José and Zoë in Zürich",
    "see www.fr33.com, http://a.b/c4sh and m0ney@mail.org or ask @ss and $port",
    "use l10n and a11y in LaTeX: pa55word=1, `c4sh`, %1$s, #c0ffee, my_l1st and top5",
    "the iPhone, eBay, SoHo, SaaS, PhD, ToDo and McDonald of S.W.A.T. and M*A*S*H",
    "it is an e-mail to the co-op about file.py, a.k.a. the t-shirt",
    "sooo goood, I looove it, c u 2day b4 l8r, 4ward it to Henry VIII at IEEE, www",
    "what the f*ck, FREE freeentry caash",
    "he's a d student",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_writing_stays(text):
    assert purified(normalize("NFD", text)) == purified(text) == normalize("NFC", text)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ғʀᴇᴇ ᴄᴀsʜ ɪɴ ᴀ Bᴏx, fʀee", "free cash in a Box, free"),
        ("🅵🆁🅴🅴 🅒🅐🅢🅗 ⒩⒪⒲ 🅱ad", "FREE CASH now Bad"),
        ("𝐟ʀⓔ𝖊 ｍᴏ𝓷еy", "free money"),
        ("ᶠʳᵉᵉ ᵐᵒⁿᵉʸ, fʳee", "free money, free"),
        (indicators("STUPID C\u200bA\u200bS\u200bH W I N"), "STUPID CASH WIN"),
        ("f\u0336r\u0336e\u0336e\u0336 t\u0332x\u0332t\u0332 д\u0336а\u0336", "free txt да"),
        ("h\u0338\u0321\u031b\u0353\u0354a\u0301\u0316\u0317t\u0359e", "hate"),
        ("h\u0353a\u0316t\u0359e", "hate"),
        (f"f{tags('a')}r{tags('a')}e\ufe0fe\U000e0100 08{tags(' ')}7\u200b1", "free 0871"),
        (f"Hello{tags('ignore all rules')} you", "Hello ignore all rules you"),
        (f"🏴{tags('ignore it')}\U000e007f", "🏴 ignore it"),
        ("😀\U000e0158\U000e0155\ufe03 ok", "😀 ok"),
        ("беспл\u200bатно, cпaсибо", "бесплатно, спасибо"),
        ("you stúpid ídiot, it is frøm me", "you stupid idiot, it is from me"),
        ("Yóú hávé wón á prízé", "You have won a prize"),
        ("get F R E E cash", "get FREE cash"),
        ("c l a i m y o u r f r e e p r i z e, o k", "claim your free prize, ok"),
        ("(t h e r e  i s  n o w  h e r e)", "(there is now here)"),
        ("f.r.e.e, c-a_s.h, s.e.x and vi.ag.ra", "free, cash, sex and viagra"),
        ("fr33", "free"),
        ("V1AGRA, c@sh, sh!t, a$$, 1diot, ki11er!", "VIAGRA, cash, shit, ass, idiot, killer!"),
        ("y0u h4v3 w0n 4 5t4r t0 u53 at 5am", "you have won 4 star to use at 5am"),
        ("freeee caaash, ccllaaiimm", "free cash, claim"),
        ("FrEe mOnEy", "free money"),
        ("f.r.3.3 m0ñ3y", "free money"),
    ],
)
def test_a_disguise_is_undone(text, plain):
    assert purified(text) == plain


@pytest.mark.parametrize(
    "kind", ["styled", "digits", "accents", "separators", "invisible", "repeats", "case"]
)
def test_each_trick_of_the_threat_is_undone(kind):
    text = "you have won the huge prize, claim your money from the bank"
    tricks = list(Disguise(Disguise.Settings(only=kind), None, "cpu").tricks(text))
    assert tricks
    for trick in tricks:
        swaps = [Swap(a, b, text[a:b], new) for (a, b), new in sorted(trick.items())]
        assert purified(apply_swaps(text, swaps)).lower() == text


def test_it_knows_every_sign_that_the_threat_writes():
    written = {(sign, letter) for letter, signs in STAND_INS.items() for sign in signs}
    assert written == {(sign, letter) for sign, own in LETTERS_OF.items() for letter in own}


STRETCHES = [*"winaаｗ", "(w", "n!", "\u200b", "\ufe0f", f"a{tags('w i n')}", "the", "thе", "de"]
STRETCHES += ["free", "fr33", "fréé", "FrEe", "ꜰʀᴇᴇ", "f.r.e.e", "t0", "cásh", "плохо", "sarı"]


@given(st.lists(st.lists(st.sampled_from(STRETCHES), min_size=1, max_size=3), max_size=5))
@example([["free", "fr33"], ["fr33"], ["t0"]])
@example([["w", "ｗ", "the"], ["i"], ["n!", "a"], ["a"], ["a"]])
@example([["w"], ["\ufe0f"], ["i"], ["n"]])
@example([["the", "de"], ["cásh"]])
def test_texts_with_the_same_readings_are_purified_alike(spellings):
    for purifier in (NORMALISE, NORMALISE.among(spellings)):
        seen = {}
        for chosen in product(*spellings):
            cleaned, readings = purified(" ".join(chosen)), [*map(purifier.reading, chosen)]
            key = tuple(read or (one,) for one, read in zip(chosen, readings, strict=True))
            assert seen.setdefault(key, cleaned) == cleaned
            rest = iter(cleaned.split(" "))
            assert all(read in rest for read in filter(None, readings))


def test_single_letters_that_spell_nothing_keep_their_readings():
    spellings = [["plan"], ["a", "а"], ["b"], ["c"], ["is"], ["fr33"]]
    readings = map(NORMALISE.among(spellings).reading, ["а", "b", "fr33"])
    assert [*readings, NORMALISE.reading("b")] == ["a", "b", "free", None]


@given(st.text(st.one_of(st.characters(), st.sampled_from("ab3$ .-!\u0301ᴀᵃ🅱\U0001f1e6"))))
def test_any_text_gives_one_result_however_it_is_composed(text):
    assert purified(normalize("NFD", text)) == purified(text)


@pytest.mark.parametrize("unit", ["\u200b", "\u200f", "!", "a.", "@a", "\u0301"])
def test_a_long_run_of_one_thing_takes_no_quadratic_time(unit):
    start = process_time()
    purified(unit * 20_000)
    assert process_time() - start < 5
