"""Data on which no default was developed. Never choose a constant with these in view.

Debian and Ubuntu have both: apt-get install wordnet-base dataset-fashion-mnist
WordNet 3.0 is by Princeton University (Miller; Fellbaum), and Fashion-MNIST by Xiao, Rasul and Vollgraf 2017.
"""

import gzip
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bench.embeddings import Texts, embed
from tml.datasets import SearchTask

NOUNS = Path("/usr/share/wordnet/data.noun")
FASHION = Path("/usr/share/datasets/fashion-mnist")
MARK = " †"
A_TOPIC = 200


def is_at_hand(name):
    """False for a marked row whose data are not installed."""
    if not name.endswith(MARK) or (NOUNS.exists() and FASHION.exists()):
        return True
    print(f"Left out {name}: apt-get install wordnet-base dataset-fashion-mnist")
    return False


def _entries(path):
    """The words, definition and topic of each entry of a WordNet file, shuffled."""
    entries = []
    for line in path.read_text("ascii").splitlines():
        if not line.startswith(" "):  # The licence is indented.
            head, gloss = line.split(" | ", 1)
            _, topic, _, n_words, *rest = head.split()
            words = ", ".join(rest[: 2 * int(n_words, 16) : 2]).replace("_", " ")
            entries.append((words, gloss.split(";")[0].strip(), topic))
    return np.random.default_rng(0).permutation(np.array(entries, dtype=object))


@cache
def _nouns():
    """The words, definition and topic of 200 random nouns from each topic that has as many."""
    entries = _entries(NOUNS)
    topics = [entries[entries[:, 2] == topic][:A_TOPIC] for topic in np.unique(entries[:, 2])]
    return np.vstack([own for own in topics if len(own) == A_TOPIC]).T


@cache
def wordnet_topics():
    """Embedded definitions, by topic. Half of each topic is for testing."""
    _, definitions, _ = _nouns()
    rows = np.arange(len(definitions))
    return Texts(embed(definitions), rows // A_TOPIC, definitions, rows % 2 == 1)


@cache
def wordnet_matches():
    """The words of a noun match its definition. The layout is that of Abt-Buy."""
    words, definitions, _ = _nouns()
    n = len(words)
    layout = SimpleNamespace(
        pairs=np.arange(2 * n).reshape(2, n).T, is_match=np.ones(n, bool), sample_domain=np.repeat([0, 1], n)
    )
    return layout, np.vstack([embed(words), embed(definitions)])


def wordnet_search():
    """The same as two tables. A third of the topics are for testing."""
    words, definitions, _ = _nouns()
    rows = np.arange(len(words))
    topics = rows // A_TOPIC
    return SearchTask(words, definitions, np.c_[rows, rows], topics % 3 == 0, topics, "Miller; Fellbaum")


@cache
def definitions_by_part_of_speech():
    """200 random definitions each of nouns, verbs, adjectives and adverbs, and their classes."""
    parts = [_entries(NOUNS.with_suffix(part))[:A_TOPIC, 1] for part in (".noun", ".verb", ".adj", ".adv")]
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), A_TOPIC)


@cache
def fashion():
    """The pixels of the 10,000 pictures of the test file. Half are for testing."""
    X, y = (
        np.frombuffer(gzip.decompress((FASHION / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8)[header:]
        for name, header in [("images-idx3", 16), ("labels-idx1", 8)]
    )
    return Texts(X.reshape(len(y), -1) / 255, y.astype(int), None, np.arange(len(y)) % 2 == 1)
