"""Tiny transformers that only these tests need, beside those of the contracts."""

import torch
import transformers
from tokenizers import processors

from bench.contracts.toy_transformers import ENCODER, byte_pairs, save_bert


def save_roberta(folder):
    pairs = byte_pairs(["<s>", "<pad>", "</s>", "<unk>"])
    pairs.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), add_prefix_space=False
    )
    marks = {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=pairs, **marks).save_pretrained(folder)
    sizes = {"vocab_size": pairs.get_vocab_size(), "max_position_embeddings": 66}
    config = transformers.RobertaConfig(type_vocab_size=1, **sizes, **ENCODER)
    transformers.RobertaModel(config).save_pretrained(folder)
    return folder


def save_classifier(folder, kind="bert", labels=("neg", "pos")):
    """With a head, whose classes have these names."""
    encoder = (save_bert if kind == "bert" else save_roberta)(folder)
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels))}
    network = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, **names)
    network.save_pretrained(folder)
    return folder
