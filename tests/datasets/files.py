"""Made-up files in the publishers' layouts."""

import gzip
import io

import numpy as np
import scipy.io
import scipy.sparse as sp

from tml.datasets._readers import USPS_COUNTS, WINE_COLUMNS


def wine_table(n_rows):
    return np.random.default_rng(n_rows).integers(3, 9, (n_rows, 12)) + np.r_[np.full(11, 0.25), 0]


def wine_text(n_rows):
    header = ";".join(f'"{name}"' for name in WINE_COLUMNS)
    return (
        "\n".join([header, *(";".join(f"{value:g}" for value in row) for row in wine_table(n_rows))]) + "\n"
    )


def usps_bytes(counts=USPS_COUNTS["zip.test.gz"]):
    lines = (f"{digit}.0000" + " -1" * 256 + " \n" for digit in np.repeat(np.arange(10), counts))
    return gzip.compress("".join(lines).encode())


def msrc_voc_bytes(**changes):
    variables = {}
    for side, n_rows in (("src", 1269), ("tar", 1530)):
        variables[f"X_{side}"] = sp.eye(n_rows, 240, format="csc")
        variables[f"Y_{side}"] = sp.csc_matrix(np.arange(n_rows)[:, None] % 6 + 1.0)
    variables = {name: value for name, value in (variables | changes).items() if value is not None}
    scipy.io.savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()
