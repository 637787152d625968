"""Text and images as vectors, by the models in examples/, kept in bench/results/embeddings.

Text needs the dependency group `text`, and images the group `images`.
"""

import hashlib
import json
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from tml.datasets import load_banking77, load_image_folder
from tml.datasets._folder import data_folder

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
    return kept(key, lambda: minilm.embed(texts))


def kept(key, compute):
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(unfinished := path.with_suffix(".part.npy"), compute())
        unfinished.replace(path)
    return normalize(np.float64(np.load(path)))


@cache
def banking77():
    questions = load_banking77(download=False)
    return Texts(embed(questions.data), questions.target, questions.data, questions.sample_domain == 1)


@cache
def pacs():
    """Each domain's (X, y), from PACS/ or pacs_112px.zip in the data folder (Li et al. 2017)."""

    def embed_images():
        from examples import dinov2

        return dinov2.embed(images.data)

    with tempfile.TemporaryDirectory() as scratch:
        if not (folder := data_folder(None) / "PACS").exists():
            shutil.unpack_archive(data_folder(None) / "pacs_112px.zip", scratch)
            folder = Path(scratch, "PACS")
        images = load_image_folder(folder)
        files = [
            (Path(path).relative_to(folder).as_posix(), Path(path).stat().st_size) for path in images.data
        ]
        return replace(images, data=kept(json.dumps(["dinov2-small", files]), embed_images)).tasks
