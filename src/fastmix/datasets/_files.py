"""Finds, fetches and checks the R data files of the public studies."""

import os
import warnings
from pathlib import Path
from typing import Any

# A line for each file: its name, checksum and address.
REGISTRY = Path(__file__).with_name("sources.txt")


def read(file_name: str) -> dict[Any, Any]:
    """The R objects in a file. One that is in the FASTMIX_DATA folder is never overwritten."""
    try:
        import pooch
        import rdata
    except ImportError as error:
        raise ImportError(
            "The public studies need fastmix's 'datasets' extra: pip install pooch rdata"
        ) from error
    chosen = os.environ.get("FASTMIX_DATA")
    store = pooch.create(chosen or pooch.os_cache("fastmix"), base_url="")
    store.load_registry(REGISTRY)
    path = store.abspath / file_name
    if chosen and path.exists():
        if f"sha256:{pooch.file_hash(path)}" != store.registry[file_name]:
            raise ValueError(f"{path} has the wrong checksum. Delete it to download it again.")
    else:
        try:
            store.fetch(file_name)
        except OSError as error:
            raise OSError(
                f"Could not download {store.get_url(file_name)} to {store.abspath}. Put the file "
                "in a folder, and name that folder in FASTMIX_DATA."
            ) from error
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Unknown encoding")
        return dict(rdata.read_rda(path))
