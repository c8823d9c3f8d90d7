"""Which models a worker holds, and whose turn it is."""
