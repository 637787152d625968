"""The steps of one RTML fit: sample, project, run the rounds, and label the rows that were left out."""

from collections.abc import Callable

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory
from tml._rtml.adaptation import Adaptation, adapt
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import arrange, draw_rows
from tml._rtml.extension import choose_voters, vote_labels
from tml._rtml.settings import RtmlSettings
from tml._rtml.subspace import fit_subspace


def learn_across_domains(
    X: Rows,
    given: np.ndarray,
    in_target: np.ndarray,
    settings: RtmlSettings,
    generator: np.random.Generator,
    advance: Callable[..., None],
) -> tuple[Frame, Adaptation, np.ndarray]:
    """The frame, the result in it, and a class for each row. `given` is -1 where no label was read."""
    n_classes, n_threads = int(given.max()) + 1, settings.n_threads
    rows = draw_rows(given, in_target, settings.max_samples, generator)
    require_memory(
        8.0 * len(rows) * n_classes,
        f"Scoring {len(rows):,} rows for {n_classes:,} classes",
        "Lower max_samples.",
    )
    frame, moments, coordinates = fit_subspace(
        X, rows, settings.subspace_size, settings.rates, rescale=settings.rescale, n_threads=n_threads
    )
    domains, order = arrange(coordinates, given[rows], in_target[rows], n_classes)
    problem = MetricProblem(moments, settings.denoise_weight, settings.rank_weight, settings.rank)
    result = adapt(problem, domains, settings, advance)
    codes = given.copy()
    codes[rows[order][domains.target]] = result.target_codes
    if len(rows) < len(codes):
        voters, asked = choose_voters(given, in_target, rows, settings.max_samples, result, generator)
        codes = vote_labels(X, codes, voters, asked, frame, result, n_threads)
    return frame, result, codes
