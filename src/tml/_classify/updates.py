"""More labelled rows for a fitted model, as `partial_fit` adds them."""

import numpy as np
import scipy.sparse as sp

from tml._classify.placement import as_references
from tml._classify.references import require_room
from tml._classify.task_model import TaskModel
from tml._classify.validation import choose_kernels, fit_and_test, held_out_rows, weigh
from tml._classify.views import LABELLED, MOST_KERNEL_CLASSES, changed, fit_view, one_hot

_GROWTH = 1.5  # Of the rows or the classes, between two choices of the weights. So their cost is amortised.


def extended(
    model: TaskModel, blocks: list[np.ndarray], codes: np.ndarray, positions: np.ndarray
) -> TaskModel:
    """The model with more rows, which come in each view. Its rules have yet to be fitted to them."""
    members = np.union1d(model["members"], codes)
    moved, codes = np.searchsorted(members, model["members"]), np.searchsorted(members, codes)
    counts = np.bincount(codes, minlength=len(members)).astype(np.float64)
    # How many rows a class arrives with says nothing of how common it is.
    is_new = ~np.isin(members, model["members"])
    counts[is_new] = np.maximum(counts[is_new], model["counts"].mean())
    counts[moved] += model["counts"]
    views = []
    for view, block in zip(model["views"], blocks, strict=True):
        require_room(len(view["codes"]) + len(codes), block.shape[1], "Or add fewer rows.")
        memberships = [view["memberships"] @ one_hot(moved, len(members)), one_hot(codes, len(members))]
        rows = {
            "points": np.r_[view["points"], as_references(view, block)],
            "codes": np.r_[moved[view["codes"]], codes],
            "memberships": sp.vstack(memberships, format="csr"),
            "weights": np.r_[view["weights"], np.ones(len(codes))],
            "kinds": np.r_[view["kinds"], np.full(len(codes), LABELLED)],
        }
        views.append(changed(view, **rows))
    return changed(
        model, members=members, counts=counts, views=views, positions=np.r_[model["positions"], positions]
    )


def is_outgrown(model: TaskModel) -> bool:
    """Whether the model has grown too far from the one that its weights were chosen for."""
    (n_rows, n_classes), now = model["n_weighed"], len(model["members"])
    has_grown = len(model["positions"]) >= _GROWTH * n_rows or now >= _GROWTH * n_classes
    return has_grown or n_classes <= MOST_KERNEL_CLASSES < now


def refitted(model: TaskModel) -> TaskModel:
    """An extended model with its rules. If it is outgrown, the added rows weigh them: no metric saw those."""
    views, none = model["views"], np.zeros(0, np.intp)
    if not is_outgrown(model):
        return changed(model, views=[fit_view(view, none, is_first=view is views[0])[0] for view in views])
    # The rule of the unlabelled rows lapses, since their soft labels are out of date.
    n_rows, fits = len(model["positions"]), []
    held_out = held_out_rows(views[0], np.arange(n_rows) >= model["n_weighed"][0])
    for view, kernel in zip(views, choose_kernels(views[-1], len(views)), strict=True):
        own = held_out + len(view["codes"]) - n_rows  # A plain view of format 2 may lack some earlier rows.
        fits.append(fit_and_test(changed(view, kernel=kernel), own, is_first=view is views[0]))
    return weigh(model, fits, held_out)[0]
