"""What a machine's user data writes and starts."""
