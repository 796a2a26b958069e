"""What Azure sells and allows, as tables that the program and the policies both read."""
