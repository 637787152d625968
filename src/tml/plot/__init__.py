"""Pictures of what a learner did. They need matplotlib, which is imported at the first call."""

from tml.plot._embedding import embedding
from tml.plot._fits import convergence, task_correlations
from tml.plot._scores import accuracy_by_labels, reliability

__all__ = ["accuracy_by_labels", "convergence", "embedding", "reliability", "task_correlations"]
