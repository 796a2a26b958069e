"""A worker's health service."""
