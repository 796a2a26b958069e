"""A stack holds a hub, a cluster, or both."""

from kilonode.components.program import main

main()
