"""
Classify text from five labels a class
======================================

A bank's help desk has five labelled questions for each of its new topics, about transfers. It also has
unlabelled ones, and labels for other topics. The first run downloads Banking77 (Casanueva et al. 2020) and
the embedding model::

    pip install ".[datasets]" sentence-transformers
    python examples/text_classification.py
"""

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from tml import MetricClassifier
from tml.datasets import load_banking77

embed = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode

bank = load_banking77()
topics = np.array(bank.class_names)[bank.target]
is_new, in_test = np.char.find(topics, "transfer") >= 0, bank.sample_domain == 1
shuffle = np.random.default_rng(0).permutation
old, new = shuffle(np.flatnonzero(~is_new))[:300], shuffle(np.flatnonzero(is_new & ~in_test))
few = np.concatenate([new[topics[new] == topic][:5] for topic in np.unique(topics[new])])
unlabelled = new[~np.isin(new, few)][:600]

X = embed(list(bank.data[np.r_[few, unlabelled, old]]))
y = [*topics[few], *[None] * len(unlabelled), *topics[old]]
domain = np.repeat([-1, 0], [len(few) + len(unlabelled), len(old)])  # Negative for the target.

model = MetricClassifier().fit(X, y, sample_domain=domain)
logistic = LogisticRegression(C=30).fit(X[: len(few)], topics[few])
print(model.predict(embed(["I sent money on Monday and it has not arrived"])), model.choice_["reason"])

print(f"Accuracy on new questions, from one draw of {len(few)} labels")
X_test, y_test = embed(list(bank.data[is_new & in_test])), topics[is_new & in_test]
for name, classifier in {"Logistic regression": logistic, "MetricClassifier": model}.items():
    print(f"  {name:20} {classifier.score(X_test, y_test):.1%}")
