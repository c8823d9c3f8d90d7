"""Looking through everything that a Redis holds."""

import zlib
from contextlib import suppress


def stored_bytes(raw):
    """Each key's dump, which also has what a stream has deleted but not freed. A snapshot is decompressed too."""
    stored = {name.decode(): raw.dump(name) or b"" for name in raw.scan_iter()}
    for name in stored:
        if ":snapshot:" in name:
            for _, chunk in sorted(raw.hgetall(name).items(), key=lambda pair: int(pair[0])):
                with suppress(zlib.error):
                    stored[name] += zlib.decompress(chunk)
    return stored
