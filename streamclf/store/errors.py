"""What can go wrong between streamclf and Redis. No redis-py exception passes beyond the store."""

from streamclf.errors import StreamclfError


class UnavailableError(StreamclfError):
    """Redis cannot serve now. A write that raised this may or may not have happened."""


class RefusedError(UnavailableError):
    """Redis was reached and said no, for a reason that waiting will not cure, such as a wrong password."""


class NoWorkerError(UnavailableError):
    """No worker answered in time."""


class LostError(UnavailableError):
    """A stream or its consumer group has gone."""
