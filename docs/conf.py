"""The site's configuration. `make docs` builds it."""

import importlib.metadata
import inspect
import re
from typing import Any

from sphinx.application import Sphinx
from sphinx_gallery.sorting import ExplicitOrder

project = "tml"
release = importlib.metadata.version("transfer-metric-learning")

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_copybutton",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
myst_heading_anchors = 3
smartquotes = False  # Quoted words are mostly values of parameters.

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "generated/examples",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "within_subsection_order": ExplicitOrder(
        ["plot_few_labels.py", "plot_no_labels.py", "plot_vector_index.py", "*"]
    ),
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"tml {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["site.css"]
copybutton_exclude = ".linenos, .gp, .go"

# The pages link to files of the repository. These are the same places in the site.
LINKS = {
    r"\]\((?:\.\./)?examples/(\w+)\.py\)": r"](generated/examples/\1.rst)",
    r"\]\(examples\)": "](generated/examples/index.rst)",
    r"\]\(CHANGELOG\.md\)": "](changelog.md)",
    r"\]\(LICENSE\)": "](../LICENSE)",
    r"\]\(docs/": "](",
}


def point_links_into_the_site(*arguments: Any) -> None:
    source = arguments[-1]
    for pattern, replacement in LINKS.items():
        source[0] = re.sub(pattern, replacement, source[0])


def keep_only_our_methods(
    app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any
) -> bool | None:
    """Attributes stand in their class's docstring, and scikit-learn documents its own methods."""
    if what == "module":
        return None
    is_ours = inspect.isroutine(member) and str(getattr(member, "__module__", "")).startswith("tml.")
    return skip or not is_ours or name == "get_metadata_routing"


def link_top_level_names(app: Sphinx, environment: Any, node: Any, text: Any) -> Any:
    """A subpackage's docstrings write `RDML` for `tml.RDML`."""
    if node["refdomain"] != "py":
        return None
    return environment.get_domain("py").resolve_xref(
        environment, node["refdoc"], app.builder, "obj", f"tml.{node['reftarget']}", node, text
    )


def setup(app: Sphinx) -> None:
    app.connect("source-read", point_links_into_the_site)
    app.connect("include-read", point_links_into_the_site)
    app.connect("autodoc-skip-member", keep_only_our_methods)
    app.connect("missing-reference", link_top_level_names)
