"""Tiny transformers with random weights, saved as a user's folders would be."""

import string

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

# `decent`, `lousy` and `picture` take several pieces.
WHOLE_WORDS = "the a film plot cast was is quite so good great bad awful fine grand poor okay movie"
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ENCODER = {**SIZES, "intermediate_size": 16, "initializer_range": 0.2}


def save_bert(folder):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *",.!", *letters, *WHOLE_WORDS.split()]
    pieces = list(dict.fromkeys(pieces))
    config = transformers.BertConfig(vocab_size=len(pieces), max_position_embeddings=64, **ENCODER)
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces))
    return folder


def byte_pairs(special):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([f"A {WHOLE_WORDS}"], trainer)
    return tokenizer


def save_masked(folder):
    config = transformers.AutoConfig.from_pretrained(save_bert(folder))
    transformers.BertForMaskedLM(config).save_pretrained(folder)
    return folder


def save_gpt2(folder):
    pairs = byte_pairs(["<|end|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=pairs, bos_token="<|end|>"
    ).save_pretrained(folder)
    tokens = {"vocab_size": pairs.get_vocab_size(), "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(initializer_range=0.3, **tokens, **SIZES)
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder
