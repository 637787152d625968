"""
From a folder of images to a classifier
=======================================

Photos are the source, and two sketches of each class get a label. The folder is laid out as
``domain/class/image``. The first run downloads the embedding model, DINOv2 (Oquab et al. 2023)::

    pip install . pillow torch transformers
    python examples/images.py PACS --source photo --target sketch
"""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from transformers import pipeline

import tml

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder")
parser.add_argument("--source", default="photo")
parser.add_argument("--target", default="sketch")
parser.add_argument("--images", type=int, default=800, help="the most to embed")
options = parser.parse_args()

images = tml.datasets.load_image_folder(options.folder)
paths, classes, domain = images.transfer(source=options.source, target=options.target)
kept = np.random.default_rng(0).permutation(len(paths))[: options.images]
embed = pipeline("image-feature-extraction", "facebook/dinov2-small", pool=True)
X = normalize(np.vstack(embed(list(paths[kept]), batch_size=16)))
truth, domain = classes[kept], domain[kept]

# Ask which target images are most worth labelling. Here their folders answer, in place of a person.
target = np.flatnonzero(domain < 0)
asked = target[tml.suggest_rows(X[target], 2 * len(images.class_names))]
has_label = domain >= 0
has_label[asked] = True

model = tml.MetricClassifier().fit(X, np.where(has_label, truth, np.nan), sample_domain=domain)
pooled = LogisticRegression(C=10).fit(X[has_label], truth[has_label])

print(f"Accuracy on the {np.sum(~has_label)} other target images, from {len(asked)} labels and the source")
for name, classifier in {"Logistic regression": pooled, "MetricClassifier": model}.items():
    print(f"  {name:20} {classifier.score(X[~has_label], truth[~has_label]):.1%}")

query = np.flatnonzero(~has_label)[:1]
print(f"{paths[kept[query[0]]]} is classed as {images.class_names[int(model.predict(X[query])[0])]}, like:")
print(*paths[kept[model.kneighbors(X[query], 3)[1][0]]], sep="\n")
