"""Ships an API server's audit log."""
