"""Named random streams, so that no result depends on what else drew numbers before it."""

import hashlib


def stream_seed(seed: int, *names: str) -> int:
    """A 63-bit seed for the stream called `names`. Stored runs depend on this exact derivation."""
    digest = hashlib.sha256("/".join((str(seed), *names)).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1
