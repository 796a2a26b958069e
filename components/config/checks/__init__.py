"""What is impossible in one section of the settings, given the others."""
