"""The cells of the tables."""


def beside(ours, published=None, form=".1f"):
    """Our figure, with the published one in brackets."""
    return ("" if ours is None else f"{ours:{form}}") + (
        "" if published is None else f" ({published:{form}})"
    )


def p_value(p):
    return "< 0.001" if p < 0.001 else f"{p:.3f}"
