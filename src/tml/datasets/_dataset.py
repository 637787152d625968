"""The one result of every loader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Dataset:
    """Related tasks over the same features, stacked one after the other.

    Attributes
    ----------
    data : ndarray of shape (n_samples, n_features)
        The rows of all tasks, as float64. Text, and the path of an image, is one string a row.
    target : ndarray of shape (n_samples,)
        The class of each row, a non-negative integer.
    sample_domain : ndarray of shape (n_samples,)
        The task of each row, as a position in `task_names`.
    task_names : tuple of str
        The names of the tasks.
    credit : str
        The people who collected and labelled the data. Cite them when you use it.
    class_names : tuple of str
        The name of each class, where the files give one.

    See Also
    --------
    load_office_caltech : One of the loaders that return it.
    load_image_folder : Makes one from your own images.

    References
    ----------
    B. Gong, Y. Shi, F. Sha and K. Grauman, "Geodesic flow kernel for unsupervised domain adaptation", CVPR,
    2012.

    Examples
    --------
    >>> from tml.datasets import load_office_caltech
    >>> office = load_office_caltech()
    >>> office.task_names
    ('caltech', 'amazon', 'webcam', 'dslr')
    >>> X, y, sample_domain = office.transfer(source="dslr", target="webcam")
    >>> X.shape
    (452, 800)
    """

    data: np.ndarray = field(repr=False)
    target: np.ndarray = field(repr=False)
    sample_domain: np.ndarray = field(repr=False)
    task_names: tuple[str, ...]
    credit: str
    class_names: tuple[str, ...] = field(default=(), repr=False)

    @property
    def tasks(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each task's ``(X, y)`` by name, as views of `data` and `target`."""
        edges = np.searchsorted(self.sample_domain, np.arange(len(self.task_names) + 1))
        return {
            name: (self.data[start:stop], self.target[start:stop])
            for name, start, stop in zip(self.task_names, edges[:-1], edges[1:], strict=True)
        }

    def transfer(
        self, *, target: str, source: str | Sequence[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Stack source tasks and a target task for ``fit(X, y, sample_domain)``.

        Parameters
        ----------
        target : str
            The name of the target task.
        source : str, sequence of str or None, default=None
            The names of the source tasks. None takes all the others.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows of the sources, then of the target.
        y : ndarray of shape (n_samples,)
            All labels, the target's included: hide those that a learner must not read.
        sample_domain : ndarray of shape (n_samples,)
            0, 1, ... for the sources, and -1 for the target.
        """
        tasks = self.tasks
        if source is None:
            source = [name for name in tasks if name != target]
        names = [source, target] if isinstance(source, str) else [*source, target]
        for name in names:
            if name not in tasks:
                raise ValueError(f"There is no task {name!r}. The tasks are {list(tasks)}.")
        if len(set(names)) < len(names):
            raise ValueError(f"A task may stand only once among the sources and the target; got {names}.")
        rows, labels = zip(*(tasks[name] for name in names), strict=True)
        domains = np.repeat([*range(len(names) - 1), -1], [len(y) for y in labels])
        return np.concatenate(rows), np.concatenate(labels), domains


def stack_tasks(tasks: Mapping[str, tuple[np.ndarray, np.ndarray]], credit: str) -> Dataset:
    rows, labels = zip(*tasks.values(), strict=True)
    return Dataset(
        data=np.ascontiguousarray(np.concatenate(rows, dtype=np.float64)),
        target=np.concatenate(labels).astype(np.int64),
        sample_domain=np.repeat(np.arange(len(tasks)), [len(y) for y in labels]),
        task_names=tuple(tasks),
        credit=credit,
    )
