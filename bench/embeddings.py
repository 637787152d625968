"""Text as vectors, by all-MiniLM-L6-v2 (Reimers and Gurevych; Wang et al.). It needs the `text` group.

The model is downloaded from Hugging Face once, and each list of texts is kept in bench/results/embeddings.
"""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from tml.datasets import load_banking77

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 64
BATCH = 32
CACHE = Path(__file__).parent / "results" / "embeddings"


class Texts(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    text: np.ndarray
    in_test: np.ndarray


def embed(texts):
    """One unit-length float64 row of 384 values for each text."""
    texts = list(texts)
    path = CACHE / f"{hashlib.sha256(json.dumps([MODEL, MOST_TOKENS, texts]).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), _mean_token_vectors(texts))
        unfinished.replace(path)
    return normalize(np.float64(np.load(path)))


def _mean_token_vectors(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts], kind="stable")  # Little padding in each batch.
    for rows in np.array_split(by_length, -(-len(texts) // BATCH)):
        batch = [texts[row] for row in rows]
        encoded = tokenizer.encode_batch(batch, padding=Padding(), truncation=Truncation(MOST_TOKENS))
        ids = np.array([each.ids for each in encoded], np.int64)
        mask = np.array([each.attention_mask for each in encoded], np.int64)
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[rows] = np.einsum("ijk,ij->ik", tokens, mask / mask.sum(axis=1, keepdims=True))
    return vectors


@cache
def banking77():
    questions = load_banking77(download=False)
    return Texts(embed(questions.data), questions.target, questions.data, questions.sample_domain == 1)
