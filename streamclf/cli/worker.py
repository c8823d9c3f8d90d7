"""`streamclf worker`."""

import gc
import logging
from typing import Any

import click

from streamclf.cli.options import option, redis_options, settings_options
from streamclf.cli.process import run_as_service, tune_process


def _seconds(given: str) -> float:
    if not 0.01 <= (seconds := float(given)) <= 10**7:
        raise ValueError("it must be from 0.01 to 10,000,000 seconds")
    return seconds


def _days(given: str) -> float:
    if not 0 < (days := float(given)) <= 36_500:
        raise ValueError("it must be over 0, and at most 36,500 days")
    return days


@click.command(
    epilog="""\b
Examples:
  streamclf worker
  streamclf worker --model 'shop-*'
  streamclf worker --model tickets --encoder sentence-transformers/all-MiniLM-L6-v2
"""
)
@redis_options
@option("--snapshot-every", type=_seconds, metavar="SECONDS", default=300, help="How often to save what was learnt.")
@option("--claim-after", type=_seconds, metavar="SECONDS", default=10, help="When to take a silent worker's requests.")
@option("--redis-budget", type=click.IntRange(min=1), metavar="MB", default=1500, help="Each model's room in Redis.")
@option("--memory-budget", type=click.IntRange(min=1), metavar="MB", default=300, help="Past this, idle models sleep.")
@option("--keep-requests", type=_days, metavar="DAYS", default=30, help="Requests and answers go at this age.")
@settings_options
def worker(
    redis_url: str,
    model: str,
    snapshot_every: float,
    claim_after: float,
    redis_budget: int,
    memory_budget: int,
    keep_requests: float,
    settings: dict[str, object],
) -> None:
    """Learn from the train stream and answer the predict stream. Run as many as you like.

    --model may be a pattern, with * and ?. Workers with the same pattern divide its models between them.

    The settings shape a new model. An existing model keeps its own: see `streamclf config`.
    """
    stopping = run_as_service()
    gc.disable()  # Collections over numba's many objects would slow the start.
    from streamclf.worker import Worker
    from streamclf.worker.options import DAY

    tune_process()
    timing: dict[str, Any] = {"snapshot_every": snapshot_every, "claim_after": claim_after}
    timing["keep_requests"] = keep_requests * DAY
    budgets = {"budget": redis_budget << 20, "memory": memory_budget << 20}
    Worker(redis_url, model, settings=settings, stopping=stopping, **timing, **budgets).run()
    logging.getLogger("streamclf").info("Stopped.")
