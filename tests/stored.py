"""Looking through everything that a Redis holds."""


def stored_bytes(raw):
    """Each key's dump, which also has what was deleted from a stream but not yet freed."""
    return {name.decode(): raw.dump(name) or b"" for name in raw.scan_iter()}
