"""What applications call. Nothing here loads numpy or numba."""

from streamclf.client.blocking import Client
from streamclf.client.calls import AsyncClient
from streamclf.client.items import ExamplePage, PredictionList
from streamclf.messages.outcomes import Comparison, Receipt
from streamclf.store.errors import NoWorkerError, UnavailableError
from streamclf.store.serving.queues import Rejection, ReviewItem
from streamclf.store.status import Latency, StalledGroup, Status, WorkerStatus
from streamclf.store.training.snapshots import Snapshot

__all__ = [
    "AsyncClient",
    "Client",
    "Comparison",
    "ExamplePage",
    "Latency",
    "NoWorkerError",
    "PredictionList",
    "Receipt",
    "Rejection",
    "ReviewItem",
    "Snapshot",
    "StalledGroup",
    "Status",
    "UnavailableError",
    "WorkerStatus",
]
