"""Requests, their answers and the review queue."""
