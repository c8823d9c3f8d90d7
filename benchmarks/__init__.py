"""Measurements of streamclf beside its peers. See `python -m benchmarks --help`."""
