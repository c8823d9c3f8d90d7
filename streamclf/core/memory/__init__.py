"""The kNN memory: remembered examples, their inverted index, and how neighbours vote."""
