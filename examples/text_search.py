"""Better answers from a FAISS index that is never touched, with search quality before and after.

    pip install ".[datasets]" faiss-cpu sentence-transformers
    python examples/text_search.py

Programmers' questions search lines of Python (CoNaLa, by Yin et al. 2018). The first run downloads them and
the embedding model, all-MiniLM-L6-v2.
"""

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer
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

# The service that answers queries needs only these two arrays, and not tml.
weights, offset = np.float32(adapter.components_.T), np.float32(adapter.intercept_)
adapted = normalize(questions @ weights + offset)

asked, wanted = task.matches[is_new].T
print(f"Percent of {len(asked)} new answers that come among the first 3 of {index.ntotal:,} lines of code")
for name, rows in {"Cosine": questions, "Adapted": adapted}.items():
    found = index.search(rows[asked], 3)[1]
    print(f"  {name:8} {100 * np.mean((found == wanted[:, None]).any(axis=1)):.1f}")
