"""Finds credentials in what reaches a machine, and masks them in reports."""
