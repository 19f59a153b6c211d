"""Atomic download of a public dataset into a cache."""

import hashlib
import http.client
import os
import re
import shutil
import urllib.request
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from filelock import FileLock
from tqdm.auto import tqdm

from crack_tf.data.public_sets import PUBLIC_SETS, Archive, PublicSet
from crack_tf.filesystem import get_cache_directory

GITHUB_URL = "https://github.com"
TIMEOUT_S = 60


def download(
    name: str, *, cache: str | Path | None = None, mirror: str | None = None, progress: bool = True
) -> Path:
    """Downloads a public dataset, unless it is cached.

    Prints the credit and the terms, which are also saved in the dataset's `TERMS.md`.

    Args:
        name: `"deepcrack"`, `"crack500"`, `"metu"`, `"sdnet2018"` or `"spalling_rebar"`.
        cache: The cache directory. By default `$CRACK_TF_CACHE`, or else `~/.cache/crack_tf`.
        mirror: A URL to use instead of `https://github.com`. By default `$CRACK_TF_MIRROR`.
        progress: Whether to show progress bars.

    Returns:
        The dataset's directory.

    Raises:
        OSError: If the download fails, or its files do not match the pinned SHA-256.

    Example:
        >>> train = segmentation_dataset(download("deepcrack") / "train", augment=True)
    """
    if name not in PUBLIC_SETS:
        raise ValueError(f"`name` must be one of {list(PUBLIC_SETS)}, got {name!r}.")
    public_set = PUBLIC_SETS[name]
    directory = (Path(cache).expanduser() if cache else get_cache_directory()) / name
    base_url = mirror or os.environ.get("CRACK_TF_MIRROR") or GITHUB_URL
    if not re.match("(https?|file)://", base_url):
        raise ValueError(
            f"`mirror` must begin with https://, http:// or file://, got {base_url!r}."
        )

    print(_format_notice(public_set))
    # Double-checked locking, because a shared cache may be read-only.
    if not _is_cached(directory):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_name(f".{name}.lock")):
            if not _is_cached(directory):
                _install_dataset(directory, public_set, base_url.rstrip("/"), progress)
    return directory


def compute_digest(directory: Path) -> str:
    """Returns the SHA-256 of the paths and contents of the files under `directory`."""
    lines = []
    for path in filter(Path.is_file, directory.rglob("*")):
        file_digest = hashlib.sha256(path.read_bytes()).hexdigest()
        lines.append(f"{path.relative_to(directory).as_posix()} {file_digest}\n")
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()


def _format_notice(public_set: PublicSet) -> str:
    return f"{public_set.credit}\nTerms: {public_set.terms}"


def _is_cached(directory: Path) -> bool:
    return directory.exists() and any(directory.iterdir())


def _install_dataset(directory: Path, public_set: PublicSet, base_url: str, progress: bool) -> None:
    """Extracts into a staging directory and renames it, so `directory` is never partial."""
    staging_directory = directory.with_name(f".{directory.name}.partial")
    shutil.rmtree(staging_directory, ignore_errors=True)  # Left by a killed process.
    try:
        for archive in public_set.archives:
            url = f"{base_url}/{archive.repository}/archive/{archive.commit}.zip"
            try:
                with TemporaryFile(dir=directory.parent) as file:
                    _download_file(url, file, directory.name, progress)
                    _extract_archive(file, archive, staging_directory, progress)
            except (OSError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
                raise OSError(
                    f"Could not download {url}: {error}. Retry, set another host in "
                    f"CRACK_TF_MIRROR, or copy {directory} from a computer that has it."
                ) from error
        if compute_digest(staging_directory) != public_set.sha256:
            raise OSError(
                f"The files from {base_url} do not match the SHA-256 of {directory.name}, "
                "and were discarded."
            )
        (staging_directory / "TERMS.md").write_text(_format_notice(public_set) + "\n", "utf-8")
        if directory.exists():
            directory.rmdir()  # It is empty, but Windows would not rename over it.
        staging_directory.rename(directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _download_file(url: str, file: IO[bytes], name: str, progress: bool) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response:
        size = int(response.headers.get("Content-Length", 0)) or None
        with tqdm.wrapattr(file, "write", size, desc=name, disable=not progress) as progress_file:
            shutil.copyfileobj(response, progress_file)
    if size and file.tell() < size:
        raise OSError(f"the connection closed after {file.tell():,} of {size:,} bytes")


def _extract_archive(file: IO[bytes], archive: Archive, directory: Path, progress: bool) -> None:
    with zipfile.ZipFile(file) as zip_file:
        for member in tqdm(zip_file.namelist(), "Unpacking", unit="file", disable=not progress):
            # GitHub puts the whole repository in one directory, named after the commit.
            if destination := _get_destination(member.partition("/")[2], archive):
                (directory / destination).parent.mkdir(parents=True, exist_ok=True)
                (directory / destination).write_bytes(zip_file.read(member))


def _get_destination(path: str, archive: Archive) -> str | None:
    for pattern, destination in archive.path_map.items():
        if match := re.fullmatch(pattern, path):
            return destination and match.expand(destination)
    return None
