"""Noticing that labels no longer look like a fair sample, and deciding what to do about it."""
