"""Text and images as vectors, kept in bench/results/embeddings. It needs the dependency group `models`.

The models are all-MiniLM-L6-v2 (Reimers and Gurevych; Wang et al.) and DINOv2-small (Oquab et al. 2023).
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
TEXT_MODEL, IMAGE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"


class Texts(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    text: np.ndarray
    in_test: np.ndarray


def text_model():
    from sentence_transformers import SentenceTransformer  # The tests import this module without PyTorch.

    return SentenceTransformer(TEXT_MODEL, device="cpu")


def embed(texts):
    """One unit-length float64 row of 384 values for each text."""
    texts = list(texts)
    return kept(json.dumps([TEXT_MODEL, texts]), lambda: text_model().encode(texts))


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
        from transformers import pipeline

        model = pipeline("image-feature-extraction", IMAGE_MODEL, pool=True)
        return np.float32(model(list(images.data), batch_size=16))[:, 0]

    with tempfile.TemporaryDirectory() as scratch:
        if not (folder := data_folder(None) / "PACS").exists():
            shutil.unpack_archive(data_folder(None) / "pacs_112px.zip", scratch)
            folder = Path(scratch, "PACS")
        images = load_image_folder(folder)
        files = [
            (Path(path).relative_to(folder).as_posix(), Path(path).stat().st_size) for path in images.data
        ]
        return replace(images, data=kept(json.dumps([IMAGE_MODEL, files]), embed_images)).tasks
