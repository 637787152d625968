"""Show that memory stays flat over a long stream of distinct pairs.

python -m bench.speed.stream_memory [--pairs 100000000] [--features 16]
"""

import argparse
import math
import resource
import sys

import numpy as np

from tml import OnlineTML, draw_pairs

ALLOWED_GROWTH = 1.05


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=10**8)
    parser.add_argument("--features", type=int, default=16)
    options = parser.parse_args()

    rng, y = np.random.default_rng(0), np.arange(math.isqrt(2 * options.pairs) + 2) % 10
    X = rng.normal(size=(10, options.features))[y] + rng.normal(size=(len(y), options.features))
    model, start, peaks = OnlineTML(preprocessor=X), 0, []
    for stop in (options.pairs // 100, options.pairs // 10, options.pairs):
        start = model.fit_stream(draw_pairs(y, stop, start=start)).n_pairs_seen_
        loss = model.history_["objective"][-1]
        peaks.append(peak_megabytes())
        print(f"{start:>13,} pairs   loss {loss:.3f}   peak of the process {peaks[-1]:.1f} MB", flush=True)
    if peaks[-1] > ALLOWED_GROWTH * peaks[0]:
        sys.exit("Memory grew with the stream.")


if __name__ == "__main__":
    main()
