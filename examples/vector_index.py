"""Learn a metric from pairs, save it, and serve it from a vector index.

Euclidean distance between transformed rows is the learned distance, so any L2 index will do. This uses FAISS
if it is installed (pip install faiss-cpu), and else SciPy's k-d tree.
"""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tml


def search(catalogue, queries, k):
    """Each query's k nearest rows of the catalogue."""
    if find_spec("faiss") is None:
        return KDTree(catalogue).query(queries, k)[1]
    import faiss

    index = faiss.IndexHNSWFlat(catalogue.shape[1], 32)
    index.add(catalogue)
    return index.search(queries, k)[1]


X, y = load_digits(return_X_y=True)
catalogue, queries, y_catalogue, y_queries = train_test_split(X.astype(np.float32), y, random_state=0)

# Pairs would come from clicks or from a matcher. Here they are drawn from the labels.
pairs = tml.draw_pairs(y_catalogue, 200_000, pairs="balanced")
learner = tml.OnlineTML(preprocessor=catalogue, n_components=16).fit_stream(pairs)

with tempfile.TemporaryDirectory() as folder:
    tml.save(learner, Path(folder) / "metric.tml")
    served = tml.load(Path(folder) / "metric.tml")

print("Share of the 50 nearest rows that show the query's digit")
for name, embed in {"64 pixels": np.asarray, "16 learned": served.transform}.items():
    found = search(embed(catalogue), embed(queries), 50)
    print(f"  {name:11} {np.mean(y_catalogue[found] == y_queries[:, None]):.1%}")
