"""How far each target row can be trusted to belong to a known class."""

import numpy as np
import scipy.sparse as sp

from tml._numerics.graph import neighbor_graph
from tml._numerics.strangers import belonging
from tml._rtml import tuning
from tml._rtml.adaptation import Adaptation
from tml._rtml.domains import Domains


def confidence_in(domains: Domains, result: Adaptation, n_threads: int) -> np.ndarray:
    """From 0 to 1 for each row of `domains`."""
    # A shift puts every target row far from the source. So distance counts only by the margin by which the
    # rows that mix with the source outnumber those that do not.
    separation = result.report.get("separation", 0)
    weight = (1 - separation) - separation
    if domains.n_unknown == 0 or weight <= 0:
        return np.ones(len(domains.rows))
    known = np.arange(len(domains.rows)) < len(domains.codes)
    among_unknown = neighbor_graph(domains.rows[domains.unknown], tuning.NEIGHBORS, n_threads=n_threads)
    graph = sp.block_diag([sp.csr_array((len(domains.codes),) * 2), among_unknown], format="csr")
    return 1 - weight * (1 - belonging(domains.rows, known, graph, n_threads))
