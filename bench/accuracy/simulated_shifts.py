"""Kinds of shift for which no public table is at hand. Each gives a source (X, y) and a target (X, y)."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates


def sensors(seed, drift, ageing=0.0):
    """Six gases at many concentrations on 16 sensors, with 8 readings each in units from 1 to 10,000.

    In the target each sensor has another gain, and each gas another share, which may be 0. With
    `ageing`, the gain also depends on the gas.
    """
    generator = np.random.default_rng(seed)
    kinds = np.arange(16) // 4
    response = np.exp(0.3 * generator.normal(size=(6, 4))[:, kinds] + 0.05 * generator.normal(size=(6, 16)))
    powers = generator.uniform(0.5, 0.9, (6, 4))[:, kinds]
    speeds = np.exp(0.12 * generator.normal(size=(6, 1, 8)) + 0.03 * generator.normal(size=(6, 16, 8)))
    units = np.array([1e4, 3, 5, 10, 15, -3, -6, -20]) * np.exp(0.7 * generator.normal(size=(16, 1)))

    def batch(n_rows, shares, gains):
        y = generator.choice(6, n_rows, p=shares / shares.sum())
        dose = generator.choice([0.2, 0.5, 1, 1.5, 2, 3], (n_rows, 1))
        level = response[y] * dose ** powers[y] * np.exp(0.04 * generator.normal(size=(n_rows, 16)))
        X = level[:, :, None] * speeds[y] * gains[y] * np.exp(0.06 * generator.normal(size=(n_rows, 1, 8)))
        return ((X + 0.015 * generator.normal(size=X.shape)) * units).reshape(n_rows, -1), y

    gains = np.exp(
        drift
        * (
            generator.normal(size=(4, 1))[kinds]
            + generator.normal(size=(16, 1))
            + generator.normal(size=8) / 2
            - 1
        )
    )
    shares = generator.dirichlet(np.ones(6)) * (np.arange(6) >= seed % 2)
    gains = gains * np.exp(ageing * generator.normal(size=(6, 4, 1))[:, kinds])
    return batch(450, generator.dirichlet(np.full(6, 4.0)), np.ones((6, 1, 1))), batch(600, shares, gains)


def faces(seed, turn=0.3, n_people=40, side=24):
    """Matt heads under 21 lamps, as unit-length images. The target's camera has moved by `turn` radians."""
    generator = np.random.default_rng(seed)
    v, u = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]

    def fields(count, width):
        values = gaussian_filter(generator.normal(size=(count, side, side)), (0, width, width))
        values += 0.8 * values[:, :, ::-1]
        return values / values.std()

    depths = (
        np.sqrt(2.2 - u**2 - 0.6 * v**2) + 0.3 * np.exp(-30 * u**2 - 8 * v**2) + 0.015 * fields(n_people, 2.5)
    )
    colours = np.exp(0.3 * fields(1, 1.2) + 0.07 * fields(n_people, 1.5) + 0.05 * fields(n_people, 4))
    lamps = np.array([[np.sin(a), b, np.cos(a)] for a in np.linspace(-1.3, 1.3, 7) for b in (-0.6, 0, 0.4)])

    def photographs(angle):
        images = []
        for depth, colour in zip(depths, colours, strict=True):
            down, across = np.gradient(depth, 2 / side)
            normals = np.stack([-across, -down, np.ones_like(depth)]) / np.sqrt(1 + across**2 + down**2)
            for lamp in lamps:
                lit = colour * (0.05 + np.maximum(np.tensordot(lamp, normals, 1), 0))
                at = np.stack([v, u + angle * (depth - 1.1)]) + 0.035 * generator.normal(size=(2, 1, 1))
                images.append(
                    map_coordinates(lit, (at + 1) * (side - 1) / 2, order=1, mode="nearest").ravel()
                )
        X = np.array(images) + 0.02 * generator.normal(size=(len(images), side**2))
        return X / np.linalg.norm(X, axis=1, keepdims=True), np.arange(n_people).repeat(len(lamps))

    return photographs(0), photographs(turn)


def rare_class(seed):
    """No shift, and one row in a hundred that lies three deviations out in one of 20 columns."""
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(4000, 20)), np.int64(generator.random(4000) < 0.01)
    X[:, 0] += 3 * y
    return (X[:1500], y[:1500]), (X[1500:], y[1500:])
