"""What several rules read from Kubernetes objects."""
