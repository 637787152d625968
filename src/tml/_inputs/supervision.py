"""`y` and `sample_domain` together: which rows belong to the sources, and which to the target."""

from numbers import Real
from typing import Any

import numpy as np

from tml._core.fit import Setting, Supervision
from tml._inputs.containers import as_array
from tml._inputs.labels import check_labels, require_classes, require_pairs
from tml._inputs.markers import Hints

DOMAIN_CONVENTION = (
    "sample_domain holds one integer for each row: 0 or above names a source, and a negative value "
    "marks the target."
)


def read_supervision(
    y: Any,
    sample_domain: Any,
    n_rows: int,
    unlabeled: Any,
    setting: Setting,
    use_target_labels: bool = False,
    expects_unlabelled: bool = False,
) -> Supervision:
    """Without `sample_domain`, the target is every row ("transfer") or each unlabelled one ("adaptation")."""
    if sample_domain is None:
        hints = Hints(expects_unlabelled=expects_unlabelled or setting == "adaptation")
        labels = check_labels(y, n_rows, unlabeled, hints)
        in_target = labels.codes < 0 if setting == "adaptation" else np.full(n_rows, setting == "transfer")
        return Supervision(
            **vars(labels), domain=-in_target.astype(np.int64), setting=setting, has_domains=False
        )
    domain, readable = check_domain(sample_domain, n_rows), None
    if setting != "pooled":
        require_target(domain)
    if setting == "adaptation":
        if (domain < 0).all():
            raise ValueError(
                f"sample_domain has no source row (all values are negative). {DOMAIN_CONVENTION}"
            )
        readable = None if use_target_labels else domain >= 0
    labels = check_labels(y, n_rows, unlabeled, Hints(domain), readable)
    return Supervision(**vars(labels), domain=domain, setting=setting)


def require_source(labels: Supervision, usable: np.ndarray, where: str) -> None:
    """Adapting to a target needs no similar pair, so there one row of each class will do."""
    require = require_classes if labels.in_target.any() else require_pairs
    require(labels.codes[usable & ~labels.in_target], where)


def require_target(domain: np.ndarray) -> None:
    if (domain >= 0).all():
        raise ValueError(f"sample_domain has no target row (no negative value). {DOMAIN_CONVENTION}")


def refuse_sources(domain: np.ndarray) -> None:
    if (domain >= 0).any():
        raise ValueError(
            f"partial_fit adds only target rows, but sample_domain={domain.max()} names a source. Pass all "
            f"rows to fit. {DOMAIN_CONVENTION}"
        )


def check_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    """`sample_domain` as int64."""
    domain = as_array(sample_domain, "sample_domain")
    if domain.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"sample_domain has shape {domain.shape}, but X has {n_rows} rows. {DOMAIN_CONVENTION}"
        )
    domain = domain.ravel()
    if domain.dtype.kind == "O" and all(isinstance(value, Real) for value in domain):
        domain = np.array(domain.tolist())
    whole = domain.dtype.kind == "f" and bool(((np.abs(domain) < 2**53) & (domain == np.round(domain))).all())
    if domain.dtype.kind not in "iu" and not whole:
        raise ValueError(
            f"sample_domain holds values such as {domain[:1].tolist()[0]!r}. {DOMAIN_CONVENTION}"
        )
    return domain.astype(np.int64)


def check_query_domain(sample_domain: Any, n_rows: int) -> np.ndarray:
    """Like `check_domain`, but one integer may stand for all rows."""
    return check_domain(
        np.full(n_rows, sample_domain) if np.isscalar(sample_domain) else sample_domain, n_rows
    )
