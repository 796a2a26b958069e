"""Writes the generated files of the repository. tests/checks.mk has a target for each."""
