"""The rules on who can reach a cluster, and on its credentials."""
