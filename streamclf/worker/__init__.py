"""The worker: it follows the training log, answers requests, and keeps Redis within its budget."""

from streamclf.worker.service import Worker

__all__ = ["Worker"]
