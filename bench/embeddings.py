"""Text as vectors, by examples/minilm.py, kept in bench/results/embeddings. It needs the `text` group."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from tml.datasets import load_banking77

CACHE = Path(__file__).parent / "results" / "embeddings"


class Texts(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    text: np.ndarray
    in_test: np.ndarray


def embed(texts):
    """One unit-length float64 row of 384 values for each text."""
    from examples import minilm  # The tests import this module without the model's runtime.

    texts = list(texts)
    key = json.dumps([minilm.MODEL, minilm.MOST_TOKENS, texts])
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), minilm.embed(texts))
        unfinished.replace(path)
    return normalize(np.float64(np.load(path)))


@cache
def banking77():
    questions = load_banking77(download=False)
    return Texts(embed(questions.data), questions.target, questions.data, questions.sample_domain == 1)
