"""
From a pair stream to a vector index
====================================

Learn a metric from pairs, save it, and serve it. Euclidean distance between transformed rows is the learned
distance, so any L2 index will do. This one is SciPy's k-d tree.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tml

X, y = load_digits(return_X_y=True)
catalogue, queries, y_catalogue, y_queries = train_test_split(X.astype(np.float32), y, random_state=0)

# %%
# Pairs would come from clicks or from a matcher. Here they are drawn from the labels.

pairs = tml.draw_pairs(y_catalogue, 200_000, pairs="balanced")
learner = tml.OnlineTML(preprocessor=catalogue, n_components=16).fit_stream(pairs)

with tempfile.TemporaryDirectory() as folder:
    tml.save(learner, Path(folder) / "metric.tml")
    served = tml.load(Path(folder) / "metric.tml")

# %%
# The vectors are a quarter as long. They lose a little on the first few hits, and gain much on a long list.

print("Share of the 100 nearest rows that show the query's digit")
axes, counts = plt.figure(figsize=(5.2, 3.6), layout="constrained").subplots(), np.arange(1, 101)
for name, embed in {"64 pixels": np.asarray, "16 learned": served.transform}.items():
    found = KDTree(embed(catalogue)).query(embed(queries), len(counts))[1]
    precision = np.mean(y_catalogue[found] == y_queries[:, None], axis=0).cumsum() / counts
    print(f"  {name:11} {precision[-1]:.1%}")
    axes.plot(counts, 100 * precision, label=name)
axes.set(xlabel="rows returned", ylabel="precision, %")
axes.legend(frameon=False)
plt.show()
