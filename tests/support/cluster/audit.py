"""The audit log, as blob storage has it."""

import gzip
import json


def stored(cluster):
    return [path.read_bytes() for path in sorted(cluster.azure.glob("blobs/*/audit/*/*/*/*/[!.]*.jsonl.gz"))]


def events(cluster):
    return [json.loads(line) for blob in stored(cluster) for line in gzip.decompress(blob).splitlines()]
