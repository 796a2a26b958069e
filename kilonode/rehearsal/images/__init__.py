"""The real programs, and the machine images and container images that are made of them."""
