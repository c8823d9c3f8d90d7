"""Pretrained models that turn a text into a vector."""
