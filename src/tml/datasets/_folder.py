"""The data folder: finding a file in it, or downloading one that is missing."""

import csv
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from scipy.io.matlab import MatReadError

from tml.datasets._remotes import REMOTES

DataHome: TypeAlias = str | os.PathLike[str] | None
Content = TypeVar("Content")

_TIMEOUT_SECONDS, _RETRIES = 30, 2
# What csv, gzip, numpy and scipy.io raise on damaged bytes.
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    IndexError,
    TypeError,
    NotImplementedError,
    csv.Error,
    zlib.error,
    MatReadError,
)


def data_folder(data_home: DataHome) -> Path:
    return Path(data_home or os.environ.get("TML_DATA") or "~/tml_data").expanduser()


def read_file(name: str, reader: Callable[[Path], Content], data_home: DataHome, download: bool) -> Content:
    """Run `reader` on the named file, which is downloaded first if it is missing."""
    path = data_folder(data_home) / name
    address = f"{REMOTES[name].folder}/{REMOTES[name].name or name}"
    by_hand = f"Save {address} as {path}, or name the folder that holds it in TML_DATA or data_home."
    if path.exists():
        try:
            return reader(path)
        except PermissionError:
            raise
        except _READ_ERRORS as error:
            raise ValueError(
                f"{path} is damaged or is not the published file: {str(error).rstrip('.')}. "
                f"Delete it to have it downloaded, or replace it with {address}"
            ) from error
    if not download:
        raise FileNotFoundError(f"{name} is missing, and download=False. {by_hand}")
    try:
        import pooch
    except ImportError as error:
        raise ImportError(
            f"{name} is missing, and downloading it needs pooch: "
            f"pip install 'transfer-metric-learning[datasets]'. Or do it by hand. {by_hand}"
        ) from error
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The file takes its place only once it has been read, since not every file has a checksum.
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as staging,
            ExitStack() as stack,
        ):
            staged = Path(staging, name)
            # pooch's bar is off where nobody watches, so that logs stay readable.
            watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
            hooks = {"response": partial(_prepare_response, stack, name)}
            downloader = pooch.HTTPDownloader(
                progressbar=watched,
                timeout=_TIMEOUT_SECONDS,
                hooks=hooks,
                headers={"Accept-Encoding": "identity"},
            )
            registry, urls = {name: REMOTES[name].sha256}, {name: address}
            files = pooch.create(staging, "", registry=registry, urls=urls, retry_if_failed=_RETRIES)
            files.fetch(name, downloader=downloader)
            content = reader(staged)
            # pooch's file is private. A new one has the mode that the umask gives.
            Path(staging, "mode").touch()
            shutil.copymode(Path(staging, "mode"), staged)
            staged.replace(path)
    except _READ_ERRORS as error:
        raise OSError(f"{name} could not be downloaded ({error}). {by_hand}") from error
    return content


def _prepare_response(stack: ExitStack, name: str, response: Any, **_: Any) -> None:
    stack.enter_context(response)  # pooch leaves the connection open when a download fails.
    if name.endswith(".gz"):  # Some servers call the file's own compression an encoding.
        response.raw.headers.pop("Content-Encoding", None)
