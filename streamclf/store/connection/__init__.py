"""Reaching Redis: one server, a Cluster or Sentinel."""
