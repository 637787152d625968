"""The steps of one RTML fit: sample, project, run the rounds, and label the rows that were left out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.frame import Frame
from tml._numerics.strangers import LEAST_CONFIDENCE
from tml._numerics.units import suits_unit_length
from tml._rtml.adaptation import Adaptation, adapt
from tml._rtml.denoised_metric import MetricProblem
from tml._rtml.domains import arrange
from tml._rtml.doubt import confidence_in
from tml._rtml.extension import choose_voters, vote_labels
from tml._rtml.sample import draw_sample
from tml._rtml.settings import RtmlSettings


def learn_across_domains(
    X: Rows,
    given: np.ndarray,
    in_target: np.ndarray,
    usable: np.ndarray,
    settings: RtmlSettings,
    generator: np.random.Generator,
    advance: Callable[..., None],
) -> tuple[Frame, Adaptation, np.ndarray, np.ndarray]:
    """The frame, the result in it, and each row's class and confidence.

    `given` is -1 where no label was read. Only `usable` rows shape the result.
    """
    sample = draw_sample(X, given, in_target, usable, settings, generator)
    frame, rows = sample.frame, sample.rows
    if not suits_unit_length(sample.coordinates, settings.n_components):
        settings = replace(settings, normalize=False)
    domains, order = arrange(sample.coordinates, given[rows], in_target[rows], int(given.max()) + 1)
    problem = MetricProblem(sample.moments, settings.denoise_weight, settings.rank_weight, settings.rank)
    result = adapt(problem, domains, settings, advance)

    codes, confidence = given.copy(), np.ones(len(given))
    codes[rows[order][domains.target]] = result.target_codes
    confidence[rows[order]] = confidence_in(domains, result, settings.n_threads)
    unknown = given[sample.drawn] < 0
    for values in (codes, confidence):
        values[sample.drawn[unknown]] = values[sample.stand_ins[unknown]]

    if result.fell_back and settings.whole_when_plain:
        frame = replace(frame, basis=None)
        result = replace(result, factor=np.eye(frame.width), origin=np.zeros(frame.width))
    voters, asked = choose_voters(given, in_target, usable, sample, settings.max_samples, result, generator)
    if asked.any():
        codes, confidence = vote_labels(
            X, codes, confidence, voters, asked, frame, result, settings.n_threads
        )
    # After a fall back no guess answers a query, so that the answers are those of plain distance.
    confidence[given < 0] *= usable[given < 0] * (
        np.nextafter(LEAST_CONFIDENCE, 0) if result.fell_back else 1
    )
    return frame, result, codes, confidence
