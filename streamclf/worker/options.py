"""What the operator of a worker chooses."""

from msgspec import Struct

from streamclf.settings import Settings

DEFAULT_BUDGET = 1500 << 20
DEFAULT_MEMORY = 300 << 20
DAY = 86_400
DEFAULT_KEEP_REQUESTS = 30 * DAY


class Options(Struct, frozen=True):
    name: str  # Of the worker.
    settings: Settings = Settings()  # For models that are new.
    snapshot_every: float = 300
    claim_after: float = 10
    budget: int = DEFAULT_BUDGET  # Bytes of Redis, for each model.
    memory: int = DEFAULT_MEMORY  # Bytes of the worker, for all models that are awake.
    keep_requests: float = DEFAULT_KEEP_REQUESTS  # Seconds, for all streams but the log.
