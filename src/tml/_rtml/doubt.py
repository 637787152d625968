"""How far each target row can be trusted to belong to a known class."""

import numpy as np

from tml._numerics.graph import neighbor_graph
from tml._numerics.strangers import belonging
from tml._rtml import tuning
from tml._rtml.adaptation import Adaptation
from tml._rtml.domains import Domains


def confidence_in(domains: Domains, result: Adaptation, n_threads: int) -> np.ndarray:
    """From 0 to 1 for each row of `domains`."""
    if domains.n_unknown == 0:
        return np.ones(len(domains.rows))
    known = np.arange(len(domains.rows)) < len(domains.codes)
    graph = neighbor_graph(domains.rows, tuning.NEIGHBORS, n_threads=n_threads)
    doubt = 1 - belonging(domains.rows, known, graph, n_threads)
    return 1 - (1 - result.report.get("separation", 0) ** 2) * doubt
