"""Build the `wordnet` synonym table from WordNet 3.0.

    pip install -c constraints.txt -e ".[wordnet]"
    python scripts/build_wordnet_table.py /usr/share/wordnet

The folder is WordNet's database; on Debian, `wordnet-base` and `wordnet-sense-index` fill it.
"""

import argparse
import gzip
import json
import shutil
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import nltk
from lemminflect import getAllInflections, getAllLemmas
from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader
from wordfreq import top_n_list, zipf_frequency

TABLE = Path(__file__).parents[1] / "bench/threats/text/tables/wordnet.json.gz"
MAX_SUBSTITUTES = 8
# On the Zipf scale, 3 is once in a million words.
MIN_WORD_FREQUENCY = 2.0
MIN_SUBSTITUTE_FREQUENCY = 2.5
# A sense must be this common among a word's uses, and among its substitute's.
MIN_SHARE_OF_WORD = 0.1
MIN_SHARE_OF_SUBSTITUTE = 0.05
# `good`, `bad` and `dull` are alone in their main senses: WordNet files the near-synonyms of an
# adjective under "similar to". Those are looser, so they need a larger share and rank later.
MIN_SHARE_OF_SIMILAR = 0.25
WEIGHT_OF_SIMILAR = 0.2
OFFENSIVE_USAGE = {"ethnic_slur.n.01", "obscenity.n.02", "disparagement.n.01"}

PARTS_OF_SPEECH = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
BASE_TAGS = {"NN", "VB", "VBP", "JJ", "RB"}
LEXICOGRAPHER_FILES = 45

FUNCTION_WORDS = """
    about above across after again against all along already also although always am amid among
    and another any anybody anyone anything are around as at away back be because been before
    behind being below beneath beside besides between beyond both but by can could despite did do
    does doing done down during each either else enough even ever every everybody everyone
    everything except few for from had has have having he hence her here hers herself him himself
    his how however if in inside into is it its itself just least less like many may me might mine
    more most much must my myself near off on once one ones only onto or other others ought our
    ours ourselves out outside over own past per same several shall she should since so some
    somebody someone something still such than that the their theirs them themselves then there
    therefore these they this those though through throughout thus till to too toward towards
    under unless unlike until up upon us versus very via was we were what whatever when whenever
    where whereas wherever whether which while who whoever whom whose why will with within would
    yes yet you your yours yourself yourselves
"""
NEGATIONS = """
    barely cannot hardly naught nay neither never nevermore nil no nobody non none nor not nothing
    nought nowhere rarely scarcely seldom without
"""
NUMBERS = """
    zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion dozen half twice thrice first second third
"""
# Vulgar words and slurs that WordNet does not mark as such, or files beside neutral ones.
OFFENSIVE = """
    bitch bitches crappy dumbass fucking negro negroes negroid retard retarded retards shithead
    shitty slut sluts transvestite transvestites whore whores
"""
LEFT_OUT = frozenset((FUNCTION_WORDS + NEGATIONS + NUMBERS + OFFENSIVE).split())

# A sense, and the inflections under which the word has it; none for the dictionary form.
Reading = tuple[Synset, str, frozenset[str]]


class Database(WordNetCorpusReader):  # type: ignore[misc]
    def map_wn(self, version: str = "wordnet") -> None:
        """Skip the mapping between versions, which needs NLTK's own download."""


def open_wordnet(source: Path, scratch: Path) -> WordNetCorpusReader:
    folder = scratch / "wordnet"
    shutil.copytree(source, folder)
    # NLTK wants this file and Debian leaves it out. The table never reads the names.
    lines = (f"{number:02d}\tfile.{number}\t0\n" for number in range(LEXICOGRAPHER_FILES))
    (folder / "lexnames").write_text("".join(lines))
    nltk.data.path.append(str(scratch))
    return Database(str(folder), None)


class Thesaurus:
    def __init__(self, wordnet: WordNetCorpusReader) -> None:
        self.wordnet = wordnet
        self.readings = cache(self._readings)
        numerals = wordnet.synset("number.n.02").closure(lambda sense: sense.hyponyms())
        self.numerals = set(numerals)
        for kind in ("cardinal", "ordinal"):
            for sense in wordnet.synsets(kind, "a"):
                if len(sense.similar_tos()) > 50:
                    self.numerals.update(sense.similar_tos())

    def _readings(self, word: str) -> dict[Reading, float]:
        """The share of the word's uses that each reading has, by WordNet's sense counts."""
        counts: dict[Reading, float] = defaultdict(float)
        for part, letter in PARTS_OF_SPEECH.items():
            for lemma in sorted({word, *getAllLemmas(word, part).get(part, ())}):
                forms = getAllInflections(lemma, part)
                tags = frozenset(tag for tag in forms if word in forms[tag]) - BASE_TAGS
                if lemma == word:
                    tags = frozenset()
                elif not tags:
                    continue
                for rank, entry in enumerate(self.wordnet.lemmas(lemma, letter), 1):
                    if entry.name() == lemma:  # a capital marks a name
                        # Most senses were never counted; they are listed commonest first.
                        counts[entry.synset(), part, tags] += entry.count() + 1 / rank
        total = sum(counts.values())
        return {reading: count / total for reading, count in counts.items()}

    def is_open(self, word: str) -> bool:
        """Whether the word may be swapped, or swapped in."""
        if len(word) < 3 or not (word.isascii() and word.isalpha() and word.islower()):
            return False
        readings = self.readings(word)
        numeric = sum(share for (sense, *_), share in readings.items() if sense in self.numerals)
        return bool(readings) and word not in LEFT_OUT and numeric < 0.5

    def opposites(self, word: str) -> set[str]:
        senses = [sense for sense, *_ in self.readings(word)]
        entries = [entry for sense in senses for entry in sense.lemmas()]
        return {opposite.name() for entry in entries for opposite in entry.antonyms()}

    def share(self, substitute: str, sense: Synset) -> float:
        """The share of a substitute's uses that have this sense; 0 if it is unfit to swap in."""
        usages = (u for other, *_ in self.readings(substitute) for u in other.usage_domains())
        if (
            not self.is_open(substitute)
            or zipf_frequency(substitute, "en") < MIN_SUBSTITUTE_FREQUENCY
            or any(usage.name() in OFFENSIVE_USAGE for usage in usages)
        ):
            return 0.0
        return sum(s for (other, *_), s in self.readings(substitute).items() if other == sense)

    def substitutes(self, word: str) -> list[str]:
        """Closest first: by the chance that a use of each of the two words has the same sense."""
        closeness: dict[str, float] = defaultdict(float)
        readings = self.readings(word)
        commonest = max(readings.values())
        opposites = self.opposites(word)
        for (sense, part, tags), share in readings.items():
            if share < min(MIN_SHARE_OF_WORD, commonest) or sense in self.numerals:
                continue
            sources = [(sense, MIN_SHARE_OF_SUBSTITUTE, 1.0)]
            if share >= min(MIN_SHARE_OF_SIMILAR, commonest):
                similar = sorted(sense.similar_tos())
                sources += [(other, MIN_SHARE_OF_SIMILAR, WEIGHT_OF_SIMILAR) for other in similar]
            for source, least, weight in sources:
                for lemma in set(source.lemma_names()) - opposites:
                    form = inflect(lemma, part, tags)
                    if form and form != word and (theirs := self.share(form, source)) >= least:
                        closeness[form] += weight * share * theirs
        return sorted(closeness, key=lambda form: (-closeness[form], form))[:MAX_SUBSTITUTES]


def inflect(lemma: str, part: str, tags: frozenset[str]) -> str | None:
    """The one form that fits every tag: `showed` cannot stand for both uses of `proved`."""
    if not tags:
        return lemma
    if not lemma.islower():
        return None
    forms = getAllInflections(lemma, part)
    # A regular verb's participle is listed only as its past tense.
    fitting = {(forms.get(tag) or forms.get(tag.replace("VBN", "VBD"), ("",)))[0] for tag in tags}
    if "VBD" in tags and len(fitting) == 1 and forms.get("VBN", tuple(fitting))[0] not in fitting:
        return None
    return fitting.pop() if len(fitting) == 1 else None


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the wordnet synonym table.")
    parser.add_argument("wordnet", type=Path, help="the folder of WordNet 3.0's database")
    with tempfile.TemporaryDirectory() as scratch:
        thesaurus = Thesaurus(open_wordnet(parser.parse_args().wordnet, Path(scratch)))
        words = [
            word
            for word in sorted(top_n_list("en", 200_000))
            if zipf_frequency(word, "en") >= MIN_WORD_FREQUENCY and thesaurus.is_open(word)
        ]
        table = {word: found for word in words if (found := thesaurus.substitutes(word))}
    TABLE.write_bytes(gzip.compress(json.dumps(table, indent=0).encode(), mtime=0))
    print(
        f"{len(table):,} words, {sum(map(len, table.values())) / len(table):.2f} substitutes each"
    )


if __name__ == "__main__":
    main()
