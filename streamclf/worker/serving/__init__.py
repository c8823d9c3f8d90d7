"""Answering requests, and choosing those for review."""
