"""What an update would do to a stack that was deployed from an earlier revision."""
