"""
Better answers from an untouched index
======================================

Programmers' questions search lines of Python (CoNaLa, by Yin et al. 2018) in a FAISS index that is never
rebuilt. The first run downloads them and the embedding model::

    pip install ".[datasets]" faiss-cpu sentence-transformers
    python examples/text_search.py
"""

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from tml import SearchAdapter
from tml.datasets import load_conala

task, model = load_conala(), SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
questions, code = (
    model.encode(list(texts), normalize_embeddings=True) for texts in (task.queries, task.documents)
)
index = faiss.IndexFlatIP(code.shape[1])
index.add(code)

is_new = task.in_test[task.matches[:, 0]]
adapter = SearchAdapter().fit(questions, code, task.matches[~is_new])
report = adapter.report_
print(f"Expected gain in nDCG@10: {100 * report['gain']:.1f} +/- {100 * report['standard_error']:.1f} points")

# %%
# The service that answers queries needs only these two arrays, and not tml.

asked, wanted = task.matches[is_new].T
weights, offset = np.float32(adapter.components_.T), np.float32(adapter.intercept_)
adapted = normalize(questions[asked] @ weights + offset)
found = {"Cosine": index.search(questions[asked], 3)[1], "Adapted": index.search(adapted, 3)[1]}

# %%
# Embeddings miss exact names and numbers, which BM25 finds. Add the two scores, each in units of its spread.
# At scale, take each engine's top hundred, and add the scores of those.

words = CountVectorizer(token_pattern=r"[^\W_]+").fit(task.documents)
counts = words.transform(task.documents).toarray()
n_holding, lengths = np.count_nonzero(counts, axis=0), counts.sum(axis=1, keepdims=True)
rarity = np.log1p((len(counts) - n_holding + 0.5) / (n_holding + 0.5))
saturated = 2.5 * counts / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
bm25, cosines = words.transform(task.queries[asked]) @ (rarity * saturated).T, adapted @ code.T
scores = cosines / cosines.std(axis=1, keepdims=True) + 0.3 * bm25 / (bm25.std(axis=1, keepdims=True) + 1e-9)
found["With BM25"] = np.argsort(-scores)[:, :3]

print(f"Share of {len(asked)} new answers that come among the first 3 of {index.ntotal:,} lines of code")
for name, positions in found.items():
    print(f"  {name:10} {np.mean((positions == wanted[:, None]).any(axis=1)):.1%}")
