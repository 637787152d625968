"""Questions, the documents that answer them, and which answers which."""

import json
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tml._inputs.parameters import one_of
from tml.datasets._folder import DataHome, read_file

_CONALA_ROWS, _XQUAD_QUESTIONS = {"train": 2378, "test": 500}, 1190
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class SearchTask:
    """Text to embed and give to `SearchAdapter`.

    Attributes
    ----------
    queries : ndarray of shape (n_queries,)
        The questions.
    documents : ndarray of shape (n_documents,)
        The texts to search.
    matches : ndarray of shape (n_matches, 2)
        The position of a question, and that of a document that answers it.
    in_test : ndarray of shape (n_queries,)
        Whether the question is for testing.
    groups : ndarray of shape (n_queries,) or None
        Each question's topic, where the files give one.
    credit : str
        The people who collected and labelled the data. Cite them when you use it.

    See Also
    --------
    load_conala : Returns one.
    load_xquad : Returns one with topics.

    References
    ----------
    P. Yin, B. Deng, E. Chen, B. Vasilescu and G. Neubig, "Learning to mine aligned code and natural language
    pairs from Stack Overflow", MSR, 2018.

    Examples
    --------
    >>> from tml.datasets import load_conala
    >>> task = load_conala()
    >>> len(task.queries), len(task.documents)
    (2762, 2810)
    """

    queries: np.ndarray = field(repr=False)
    documents: np.ndarray = field(repr=False)
    matches: np.ndarray = field(repr=False)
    in_test: np.ndarray = field(repr=False)
    groups: np.ndarray | None = field(repr=False)
    credit: str


class Question(NamedTuple):
    key: str
    text: str
    article: int
    paragraph: str
    answer_start: int


def load_conala(*, data_home: DataHome = None, download: bool = True) -> SearchTask:
    """CoNaLa: 2,762 programmers' questions from Stack Overflow, and 2,810 lines of Python that answer them.

    The questions of the published test file are for testing.

    Parameters
    ----------
    data_home, download
        As in `load_wine_quality`.
    """
    train, test = (
        read_file(f"conala_{name}.json", partial(read_conala, n_rows=n_rows), data_home, download)
        for name, n_rows in _CONALA_ROWS.items()
    )
    (queries, first), (documents, second) = map(_in_order, zip(*train, *test, strict=True))
    return SearchTask(
        queries=queries,
        documents=documents,
        matches=np.unique(np.column_stack([first, second]), axis=0),
        in_test=np.isin(np.arange(len(queries)), first[len(train) :]),
        groups=None,
        credit="Yin, Deng, Chen, Vasilescu and Neubig 2018",
    )


def load_xquad(language: str = "en", *, data_home: DataHome = None, download: bool = True) -> SearchTask:
    """XQuAD: 1,190 questions on 48 Wikipedia articles. The documents are the articles' English sentences.

    A question matches the sentence in which its answer begins. Each article is a group, and the questions on
    every third one are for testing. The licence is CC BY-SA 4.0.

    Parameters
    ----------
    language : {"en", "de"}, default="en"
        That of the questions: English or German.
    data_home, download
        As in `load_wine_quality`.
    """
    one_of("en", "de").check("language", language)
    files = {own: read_file(f"xquad.{own}.json", read_xquad, data_home, download) for own in ("en", language)}
    english, translated = files["en"], {question.key: question.text for question in files[language]}
    if translated.keys() != {question.key for question in english}:
        raise ValueError(f"xquad.{language}.json and xquad.en.json do not hold the same questions.")
    answers = []
    for question in english:
        n_before = sum(
            end.end() <= question.answer_start for end in _SENTENCE_END.finditer(question.paragraph)
        )
        answers.append(_SENTENCE_END.split(question.paragraph)[n_before])
    sentences = [text for question in english for text in _SENTENCE_END.split(question.paragraph)]
    documents, places = _in_order((*sentences, *answers))
    articles = np.array([question.article for question in english])
    return SearchTask(
        queries=np.array([translated[question.key] for question in english], dtype=object),
        documents=documents,
        matches=np.column_stack([np.arange(len(english)), places[len(sentences) :]]),
        in_test=articles % 3 == 0,
        groups=articles,
        credit="Artetxe, Ruder and Yogatama 2020; Rajpurkar et al. 2016",
    )


def read_conala(path: Path, n_rows: int) -> list[tuple[str, str]]:
    """Each question and its code."""
    try:
        rows = [(entry["intent"], entry["code"]) for entry in json.loads(path.read_bytes())]
    except KeyError as error:
        raise ValueError(f"an entry lacks {error}") from error
    if len(rows) != n_rows or not all(isinstance(text, str) for row in rows for text in row):
        raise ValueError(f"it does not hold {n_rows:,} entries of text")
    return rows


def read_xquad(path: Path) -> list[Question]:
    try:
        questions = [
            Question(
                entry["id"], entry["question"], number, own["context"], entry["answers"][0]["answer_start"]
            )
            for number, article in enumerate(json.loads(path.read_bytes())["data"])
            for own in article["paragraphs"]
            for entry in own["qas"]
        ]
    except KeyError as error:
        raise ValueError(f"an entry lacks {error}") from error
    is_whole = all(list(map(type, question)) == [str, str, int, str, int] for question in questions)
    if len(questions) != _XQUAD_QUESTIONS or not is_whole:
        raise ValueError(f"it does not hold {_XQUAD_QUESTIONS:,} questions with their answers")
    return questions


def _in_order(texts: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct texts in the order in which they first come, and each text's place among them."""
    found: dict[str, int] = {}
    places = np.array([found.setdefault(text, len(found)) for text in texts], np.int64)
    return np.array(list(found), dtype=object), places
