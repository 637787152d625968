"""Write the files that every later release must open: python -m tests.persistence.write_format_1

Once a release has shipped, they never change. A later format gets a folder of its own.
"""

from pathlib import Path

import numpy as np

import tml
from tests.persistence.models import fit_models, make_data, outputs

FOLDER = Path(__file__).parent / "format_1"


def main():
    FOLDER.mkdir(exist_ok=True)
    data, expected = make_data(), {}
    for name, model in fit_models(data).items():
        tml.save(model, FOLDER / f"{name}.tml")
        expected |= {f"{name}/{key}": value for key, value in outputs(model, data).items()}
    np.savez_compressed(FOLDER / "data.npz", **data)
    np.savez_compressed(FOLDER / "expected.npz", **expected)


if __name__ == "__main__":
    main()
