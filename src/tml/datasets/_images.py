"""Images in folders by domain and class, for an embedding model of the user's choice."""

import os
from pathlib import Path

import numpy as np

from tml.datasets._dataset import Dataset

_SUFFIXES = (
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
)


def load_image_folder(folder: str | os.PathLike[str]) -> Dataset:
    """List the images under `folder/domain/class/`, as PACS, Office-Home and DomainNet are laid out.

    No image is opened: `data` holds their paths, as strings. The tasks are the domains, and a class has the
    same number in each. Both are sorted by name. Images may lie in further folders within their class.
    Hidden files and folders, and files that are not images by their suffix, are passed over.

    Parameters
    ----------
    folder : str or path
        The folder that holds one folder for each domain.

    Returns
    -------
    dataset : Dataset
        With `class_names`, and an empty `credit`.
    """
    root = Path(folder).expanduser()
    found = sorted(_images_under(root, ()))
    if not found:
        raise ValueError(f"{root} holds no image. They must end in one of {', '.join(_SUFFIXES)}.")
    if strays := [parts for parts in found if len(parts) < 3]:
        raise ValueError(
            f"{root.joinpath(*strays[0])} has no domain or no class. Images must lie in "
            f"{root / 'domain' / 'class'}. For a single domain, name a folder that holds only this one."
        )
    (domains, sample_domain), (classes, target) = (
        np.unique(np.array([parts[level] for parts in found], dtype=object), return_inverse=True)
        for level in (0, 1)
    )
    return Dataset(
        data=np.array([str(root.joinpath(*parts)) for parts in found], dtype=object),
        target=target.astype(np.int64),
        sample_domain=sample_domain.astype(np.int64),
        task_names=tuple(domains),
        credit="",
        class_names=tuple(classes),
    )


def _images_under(root: Path, parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Unlike `Path.rglob`, this follows linked folders, and fails on one that it may not read."""
    found = []
    for path in root.joinpath(*parts).iterdir():
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if not path.is_dir():
            found += [(*parts, path.name)] if path.suffix.lower() in _SUFFIXES else []
        elif any(path.samefile(root.joinpath(*parts[:depth])) for depth in range(len(parts) + 1)):
            raise ValueError(f"{path} is a link to a folder that holds it.")
        else:
            found += _images_under(root, (*parts, path.name))
    return found
