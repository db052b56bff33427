"""A local language model as a classifier."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core import settings as base
from bench.core.arrays import Flags, Ints
from bench.core.devices import full_precision
from bench.core.digests import digest
from bench.core.errors import InputError, describe
from bench.core.progress import notice
from bench.core.storage.pretrained import load_language_model
from bench.data.dataset import Example
from bench.victims.adapters.adapter import Adapter, Request
from bench.victims.adapters.hub import FromTheHub
from bench.victims.adapters.prompts import filled
from bench.victims.adapters.thoughts import (
    closing,
    empty_thought,
    ends_in_a_thought,
    may_be_thinking,
    unknown_thought,
)
from bench.victims.columns import Understanding
from bench.victims.transformer import TRIAL_TEXTS, TransformerVictim, padded, positions_of, readable

# Of a log-probability: what another order of sums may change.
ROUNDING = 1e-3
UNLIKELY = 0.01
_MARK = "\ue000"
_WITHOUT_TEMPLATE = (
    "Write the model's format into the prompt and pass --set prompt.template=false, or serve the "
    "model and use --model chat:URL."
)


class Prompted(FromTheHub):
    """prompt:OWNER/NAME or prompt:FOLDER, a language model scored by its labels' probabilities."""

    class Settings(base.Settings):
        template: bool = True
        """Whether to send the prompt as a user's message, if the model has a chat template."""

    version = 1
    prefix = "prompt:"
    offers = Adapter.offers | {"gradients"}
    takes_prompt = True
    settings: Settings

    def open(self) -> "PromptedVictim":
        network, tokenizer = load_language_model(self.folder, self.request.remote_code)
        kind = _Seq2Seq if network.config.is_encoder_decoder else _Causal
        is_chat = self.settings.template and bool(getattr(tokenizer, "chat_template", None))
        self._victim = kind(network, tokenizer, self.request, is_chat)
        return self._victim

    def fingerprint(self) -> str:
        """A template may write today's date, so the prompt counts as it is rendered."""
        return digest(
            super().fingerprint(), self._victim.rendered((_MARK, "")), self._victim.answers
        )


class PromptedVictim(TransformerVictim):
    """A class's logit is the log-probability of its answer, summed over the answer's pieces."""

    def __init__(self, network: Any, tokenizer: Any, request: Request, is_chat: bool) -> None:
        super().__init__(network, tokenizer, len(request.labels), request.device)
        prompt, words = str(request.prompt), request.answer_words
        self.prompt, self.is_chat, self.max_pieces = prompt, is_chat, positions_of(network)
        self.trials = request.as_examples(TRIAL_TEXTS)
        #: Whether a message's content is a list of typed parts, and what follows the template.
        self._in_parts, self._ending = False, ""
        if is_chat:
            self._fit_the_template(request.pairs)
        elif ends_in_a_thought(prompt):
            self._ending = closing(prompt)
        elif tag := unknown_thought(prompt):
            raise InputError(
                f"The prompt ends in {tag!r}, which seems to open a thought, and bench does not "
                "know how that ends. End the prompt where the answer begins."
            )
        self.answers = self._pieces_of_answers(words)
        if len(set(self.answers)) < len(words) or not all(self.answers):
            raise InputError(
                f"The model's tokenizer cannot tell these answers apart: {', '.join(words)}. "
                "Give others with --labels LABEL=WORD."
            )
        # One row of a pass gives every answer whose earlier pieces it starts with.
        stems = {answer[:-1] for answer in self.answers}
        self.stems = sorted(a for a in stems if not any(a != b and _starts(b, a) for b in stems))
        try:
            self._warm_up()
        except Exception as error:
            raise InputError(f"The model fails on this prompt. {describe(error)}") from None
        how = "in its chat template" if is_chat else "as plain text"
        gives = f"the probabilities of {', '.join(map(repr, words[:12]))} after the prompt {how}"
        gives += self._look_for_gradients(self.trials[0])
        self.understanding = Understanding(gives, "the likeliest answer")
        with torch.no_grad():
            share = float(self.logits(self.encode(self.trials[1:]), np.arange(1)).exp().sum())
        if share < UNLIKELY:
            notice(
                f"On a trial text, the answers have only {share:.2%} of the model's probability. "
                "It may prefer other words, or capitals: see --labels LABEL=WORD."
            )

    def _fit_the_template(self, pairs: bool) -> None:
        """The text must reach the model, and the answer must come next."""
        first, longer = TRIAL_TEXTS[1], " ".join(TRIAL_TEXTS[::-1])
        examples: Sequence[Example] = (
            [(first, first), (first, longer), (longer, first)] if pairs else [first, longer]
        )
        fault = "leaves out the text"
        # Templates for models that also see pictures may read only typed parts.
        for self._in_parts in (False, True):
            try:
                shown = list(map(self.rendered, examples))
                _, found, after = self._in_template(_MARK).rpartition(_MARK)
            except Exception as error:  # A template is a program.
                fault = f"fails on a user's message ({describe(error)})"
                continue
            if found and len({tuple(self._pieces_of(one)) for one in shown}) == len(examples):
                break
        else:
            raise InputError(f"The model's chat template {fault}. {_WITHOUT_TEMPLATE}")
        self._ending = closing(after)
        if may_be_thinking(after + self._ending):
            raise InputError(
                f"The model's chat template ends in {after[-60:]!r}, which seems to open a "
                f"thought, and bench does not know how that ends. {_WITHOUT_TEMPLATE}"
            )

    def rendered(self, example: Example) -> str:
        text = readable(filled(self.prompt, example))
        return (self._in_template(text) if self.is_chat else text) + self._ending

    def _in_template(self, text: str) -> str:
        content = [{"type": "text", "text": text}] if self._in_parts else text
        chat = [{"role": "user", "content": content}]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(self.tokenizer.apply_chat_template(chat, **options))

    def encode(self, examples: Sequence[Example]) -> Any:
        # A chat template writes the special tokens itself.
        texts = list(map(self.rendered, examples))
        encoded = self.tokenizer(texts, add_special_tokens=not self.is_chat, verbose=False)
        longest = max(map(len, encoded["input_ids"])) + max(map(len, self.stems))
        if longest > self.max_pieces:  # Cutting it would lose the question.
            raise ValueError(f"the prompt has {longest:,} pieces, and it reads {self.max_pieces:,}")
        return encoded

    def spans(self, encoded: Any, row: int, example: Example) -> tuple[Ints, Ints, Flags]:
        marked = _MARK if isinstance(example, str) else (example[0], _MARK)
        start = self.rendered(marked).find(_MARK)
        starts, ends = np.array(encoded.encodings[row].offsets).T - start
        return starts, ends, ends > 0

    @abstractmethod
    def _pieces_of_answers(self, words: Sequence[str]) -> list[tuple[int, ...]]: ...

    def _warm_up(self) -> None:
        """Shows that the model runs."""
        self._logits_of(self.trials)

    def _summed(self, next_pieces: Tensor) -> Tensor:
        """From logits, (texts times stems, steps, pieces), to (texts, classes)."""
        each = next_pieces.log_softmax(-1).view(-1, len(self.stems), *next_pieces.shape[1:])
        columns = []
        for answer in self.answers:
            stem = next(n for n, stem in enumerate(self.stems) if _starts(stem, answer[:-1]))
            columns.append(each[:, stem, list(range(len(answer))), list(answer)].sum(1))
        return torch.stack(columns, 1)


class _Causal(PromptedVictim):
    #: The pieces before the text, and the network's keys and values for them.
    _prefix: tuple[int, ...] = ()
    #: By the name of the argument that takes them, which transformers has changed.
    _cache: dict[str, Any] = {}

    def logits(self, encoded: Any, rows: Ints) -> Tensor:
        texts = [encoded["input_ids"][row] for row in rows]
        skipped = encoded.skipped
        pieces = [[*text[skipped:], *stem] for text in texts for stem in self.stems]
        # No piece sees the padding after it, so that needs no mask.
        inputs = padded(pieces, 0, self.device)
        lasts = np.repeat([len(text) - skipped - 1 for text in texts], len(self.stems))
        steps = lasts[:, None] + np.arange(1 + max(map(len, self.stems)))
        where = np.arange(len(pieces))[:, None], steps.clip(max=inputs.shape[1] - 1)
        past = deepcopy(self._cache) if skipped else {}
        for cache in past.values():
            cache.batch_repeat_interleave(len(pieces))

        def only_at_the_answer(module: object, given: tuple[Tensor]) -> Tensor:
            return given[0][where]

        with self.network.get_output_embeddings().register_forward_pre_hook(only_at_the_answer):
            output = self.network(input_ids=inputs, use_cache=bool(skipped), **past)
        return self._summed(output.logits)

    def encode(self, examples: Sequence[Example]) -> Any:
        encoded = super().encode(examples)
        if not all(encoded["input_ids"]):
            raise ValueError("the prompt and the text are empty")
        # A text's first characters may join the prefix's last piece.
        fits = all(_starts(text[:-1], self._prefix) for text in encoded["input_ids"])
        encoded.skipped = len(self._prefix) if fits else 0
        return encoded

    def spans(self, encoded: Any, row: int, example: Example) -> tuple[Ints, Ints, Flags]:
        (starts, ends, is_text), read = super().spans(encoded, row, example), encoded.skipped
        return starts[read:], ends[read:], is_text[read:]

    def _pieces_of_answers(self, words: Sequence[str]) -> list[tuple[int, ...]]:
        space = "" if self.is_chat or self._ending or self.prompt[-1].isspace() else " "
        # After a word, since some tokenizers put a space before the start of any text.
        before = "A\n" if not space else "A:"
        known = len(self._pieces_of(before))
        answers = [tuple(self._pieces_of(before + space + word)[known:]) for word in words]
        # Otherwise `spam bot` could never be likelier than `spam`.
        if any(a != b and _starts(b, a) for a in answers for b in answers):
            end = self.tokenizer.eos_token_id if self.is_chat else self._pieces_of("A\n")[-1]
            return [(*answer, end) for answer in answers]
        return answers

    @torch.no_grad()
    def _warm_up(self) -> None:
        if self.is_chat:  # The model may open a thought where its template does not.
            inputs = padded(self.encode(self.trials[1:])["input_ids"], 0, self.device)
            likeliest = self.network(input_ids=inputs, use_cache=False).logits[0, -1].argmax()
            self._ending += empty_thought(self.tokenizer.decode([int(likeliest)]))
        # The prefix is computed once, unless that changes the scores, as in some recurrent models.
        seeds = np.zeros(2, dtype=np.int64)
        plain = self.predict(self.trials, seeds)
        before = self.rendered((_MARK, _MARK)).partition(_MARK)[0].rstrip()
        prefix = self.tokenizer(before, add_special_tokens=not self.is_chat)["input_ids"][:-1]
        with suppress(Exception), full_precision():
            inputs = padded([prefix], 0, self.device)
            output = self.network.base_model(inputs, use_cache=True)
            name = "cache" if "cache" in output else "past_key_values"
            self._cache = {name: output[name]}
            self._prefix = tuple(prefix)
            if np.allclose(plain, self.predict(self.trials, seeds), ROUNDING, ROUNDING):
                return
        self._prefix, self._cache = (), {}


class _Seq2Seq(PromptedVictim):
    """Its encoder reads in both directions, so nothing of the prompt can be computed ahead."""

    def logits(self, encoded: Any, rows: Ints) -> Tensor:
        pieces, mask = (
            padded([encoded[name][row] for row in rows], 0, self.device)
            for name in ("input_ids", "attention_mask")
        )
        read = self.network.get_encoder()(input_ids=pieces, attention_mask=mask).last_hidden_state
        start, count = self.network.config.decoder_start_token_id, len(self.stems)
        stems = padded([[start, *stem] for stem in self.stems], 0, self.device)
        output = self.network(
            encoder_outputs=(read.repeat_interleave(count, 0),),
            attention_mask=mask.repeat_interleave(count, 0),
            decoder_input_ids=stems.repeat(len(rows), 1),
            use_cache=False,
        )
        return self._summed(output.logits)

    def _pieces_of_answers(self, words: Sequence[str]) -> list[tuple[int, ...]]:
        """With the marks of a whole target, such as its end."""
        return list(map(tuple, self.tokenizer(text_target=list(words))["input_ids"]))


def _starts(pieces: Sequence[int], start: Sequence[int]) -> bool:
    return tuple(pieces[: len(start)]) == tuple(start)
