"""The blob container `audit`, which outlasts every VM."""

import os
from email.utils import formatdate

from . import metadata
from .client import CallFailed, opened


def append(name: str, data: bytes) -> None:
    """Makes the blob if it is new."""
    url = f"{os.environ['BLOB_URL'].replace('{name}', metadata.tag('kilonode-audit'))}/audit/{name}"
    try:
        _put(f"{url}?comp=appendblock", data, {})
    except CallFailed as error:
        if error.status != 404:
            raise
        kind = "application/gzip" if name.endswith(".gz") else "text/plain"
        _put(url, b"", {"x-ms-blob-type": "AppendBlob", "If-None-Match": "*", "Content-Type": kind})
        _put(f"{url}?comp=appendblock", data, {})


def _put(url: str, data: bytes, headers: dict[str, str]) -> None:
    common = {"x-ms-version": "2023-11-03", "x-ms-date": formatdate(usegmt=True)}
    with opened("PUT", url, common | headers | metadata.login("https://storage.azure.com/"), data, 30):
        pass
