"""The entry point that Pulumi runs for `--policy-pack policies/cluster`."""

import sys
from pathlib import Path

# Pulumi starts a pack in its own folder, and a full copy runs the `kilonode` package at its root.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from kilonode.policies.pack import serve

serve("cluster")
