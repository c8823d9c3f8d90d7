"""Edits of a model's history: forgetting a source, rolling back, rebuilding and erasing."""
