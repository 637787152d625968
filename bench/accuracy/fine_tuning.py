"""When fine-tuning the embedding model beats any classifier of its fixed vectors.

    python -m bench.accuracy fine-tuning

Each task has 48 labels, shared evenly among its classes. An embedding is trained to tell topics apart, so it
holds little of a class such as "the question has a negation".
"""

import argparse
import re

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from bench import tables
from bench.accuracy import unseen_data
from bench.embeddings import banking77, embed, text_model
from tml import MetricClassifier

N_LABELS, N_SCORED, N_DRAWS = 48, 400, 3
N_EPOCHS, BATCH, LEARNING_RATE, HEAD_LEARNING_RATE = 20, 16, 1e-4, 1e-2
NEGATION = re.compile(r"\b(not|no|never|cannot)\b|n['’]t\b", re.IGNORECASE)


def intents():
    """Topics, as a control: the first four intents."""
    questions = banking77()
    rows = questions.y < 4
    return questions.text[rows], questions.X[rows], questions.y[rows]


def negations():
    questions = banking77()
    return (
        questions.text,
        questions.X,
        np.array([bool(NEGATION.search(text)) for text in questions.text], int),
    )


def parts_of_speech():
    definitions, y = unseen_data.definitions_by_part_of_speech()
    return definitions, embed(definitions), y


TASKS = {
    "Banking77: four intents": intents,
    "Banking77: has a negation": negations,
    "WordNet: part of speech †": parts_of_speech,
}


def fine_tuned(texts, y, queries, seed):
    """The answers of the whole model and a linear head, trained by AdamW on the cross-entropy."""
    torch.manual_seed(seed)
    model, labels = text_model().train(), torch.tensor(y)
    head = torch.nn.Linear(model.get_embedding_dimension(), y.max() + 1)
    optimizer = torch.optim.AdamW(
        [{"params": model.parameters()}, {"params": head.parameters(), "lr": HEAD_LEARNING_RATE}],
        lr=LEARNING_RATE,
    )
    for _ in range(N_EPOCHS):
        for batch in torch.randperm(len(y)).split(BATCH):
            vectors = model(model.preprocess(list(texts[batch.numpy()])))["sentence_embedding"]
            torch.nn.functional.cross_entropy(head(vectors), labels[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        return head(torch.tensor(model.encode(list(queries)))).argmax(dim=1).numpy()


def draw(texts, X, y, seed):
    generator, n_classes = np.random.default_rng(seed), y.max() + 1
    members = [generator.permutation(np.flatnonzero(y == label)) for label in range(n_classes)]
    few = np.concatenate([rows[: N_LABELS // n_classes] for rows in members])
    scored = np.concatenate([rows[N_LABELS // n_classes :][: N_SCORED // n_classes] for rows in members])
    answers = {
        "Logistic": LogisticRegression(C=30, max_iter=300).fit(X[few], y[few]).predict(X[scored]),
        "Ours": MetricClassifier().fit(X[few], y[few]).predict(X[scored]),
        "Fine-tuned": fine_tuned(texts[few], y[few], texts[scored], seed),
    }
    return {name: 100 * np.mean(own == y[scored]) for name, own in answers.items()}


def main(arguments):
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args(
        arguments
    )
    means = {}
    for name in tqdm(list(filter(unseen_data.is_at_hand, TASKS)), disable=None):
        draws = [draw(*TASKS[name](), seed) for seed in range(N_DRAWS)]
        means[name] = {method: np.mean([each[method] for each in draws]) for method in draws[0]}
    tables.show("fine-tuning", "Classes", means)
    return []
