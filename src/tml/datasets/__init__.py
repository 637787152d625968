"""The public benchmarks of transfer metric learning, read from a folder or downloaded into it."""

from tml.datasets._dataset import Dataset
from tml.datasets._images import load_image_folder
from tml.datasets._papers import (
    load_coil,
    load_heart_disease,
    load_isolet,
    load_letters,
    load_msrc_voc,
    load_office_caltech,
    load_usps,
    load_usps_mnist,
    load_wine_quality,
)
from tml.datasets._products import ProductMatches, load_abt_buy
from tml.datasets._search import SearchTask, load_conala, load_xquad
from tml.datasets._text import load_banking77

__all__ = [
    "Dataset",
    "ProductMatches",
    "SearchTask",
    "load_abt_buy",
    "load_banking77",
    "load_coil",
    "load_conala",
    "load_heart_disease",
    "load_image_folder",
    "load_isolet",
    "load_letters",
    "load_msrc_voc",
    "load_office_caltech",
    "load_usps",
    "load_usps_mnist",
    "load_wine_quality",
    "load_xquad",
]
