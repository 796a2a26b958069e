"""What several rules of this pack read from a stack."""
