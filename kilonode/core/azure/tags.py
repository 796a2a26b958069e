"""The tags that are more than bookkeeping."""

import re

READ_BY_MACHINES = re.compile(r"(?i)min|max|kilonode-.*|.*cluster-autoscaler.*")
"""Machines and the autoscaler take their orders from tags of these names."""
SECURE_TAG = "kilonode-secure-settings"
"""On a machine, the key paths of the settings in its user data that were `secure:` in the stack file."""
