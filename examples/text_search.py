"""From text to a FAISS index that has learned from clicks, with search quality before and after.

    pip install ".[datasets]" faiss-cpu huggingface-hub onnxruntime "tokenizers>=1.0"
    python examples/text_search.py [--topic transfer] [--questions 40]

A bank's help desk looks up earlier questions for each new one (Banking77, by Casanueva et al. 2020). The
first run downloads the questions and the embedding model, all-MiniLM-L6-v2.
"""

import argparse

import faiss
import numpy as np
from minilm import embed

from tml import RankingTML
from tml.datasets import load_banking77

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--topic", default="", help="only the intents with this in their names")
parser.add_argument("--questions", type=int, default=40, help="of each intent, in the archive")
options = parser.parse_args()


def sample(texts, intents, per_intent):
    rows = np.concatenate([rng.permutation(np.flatnonzero(intents == i))[:per_intent] for i in chosen])
    return embed(texts[rows]), intents[rows]


rng, questions = np.random.default_rng(0), load_banking77()
chosen = [i for i, name in enumerate(questions.class_names) if options.topic in name]
archive, archive_intents = sample(*questions.tasks["train"], options.questions)
queries, query_intents = sample(*questions.tasks["test"], options.questions // 3)

# A log of clicks, simulated: each earlier question led to three others of its intent. No non-match is known.
clicks = [
    (row, clicked)
    for row, intent in enumerate(archive_intents)
    for clicked in rng.choice(np.flatnonzero(archive_intents == intent), 3)
]
ranking = RankingTML(preprocessor=archive).fit(clicks)

print(f"Share of the 10 nearest of {len(archive):,} questions that have the new question's intent")
for name, mapped in {"Cosine": np.asarray, "Learned": ranking.transform}.items():
    index = faiss.IndexFlatIP(archive.shape[1])  # The rows have unit length, so an L2 index ranks alike.
    index.add(mapped(archive))
    found = index.search(mapped(queries), 10)[1]
    print(f"  {name:8} {np.mean(archive_intents[found] == query_intents[:, None]):.1%}")
