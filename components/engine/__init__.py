"""What the program must do to the Pulumi engine itself: read its state, retry, tag and report."""
