"""Draw docs/images/embedding.png: MNIST and USPS digits, before and after RTML.

Run `python -m bench.accuracy embedding-picture`, with TML_DATA set.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import tml

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "embedding.png"


def main(arguments):
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    X, truth, domain = tml.datasets.load_usps_mnist(download=False).transfer(source="mnist", target="usps")
    target = domain < 0
    y = np.where(target, -1, truth)
    plain, adapted = (tml.MetricKNN(learner).fit(X, y, domain) for learner in (None, tml.RTML()))
    figure, axes = plt.subplots(1, 2, figsize=(9.6, 4.2), layout="constrained")
    tml.plot.embedding(adapted, X, truth, domain, projection="tsne", max_samples=1600, ax=axes)
    for panel, name, model in zip(axes, ("Euclidean distance", "RTML"), (plain, adapted), strict=True):
        panel.set_title(f"{name}: {model.score(X[target], truth[target]):.0%} of USPS right")
        print(panel.get_title())
    source_entry, target_entry, *_ = axes[1].get_legend().texts
    source_entry.set_text("MNIST")
    target_entry.set_text("USPS")
    figure.supxlabel(
        "Trained on MNIST's labels alone. Colours are the true digits; the layout is t-SNE.", size=10
    )
    figure.savefig(PICTURE, dpi=120)
    Image.open(PICTURE).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(PICTURE, optimize=True)
    gain = adapted.score(X[target], truth[target]) - plain.score(X[target], truth[target])
    return ["the picture shows no gain"] * (gain <= 0)
