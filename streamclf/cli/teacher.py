"""`streamclf teacher`."""

import logging
from typing import TYPE_CHECKING

import click

from streamclf.cli.names import refuse_unknown
from streamclf.cli.options import Command, option, redis_options
from streamclf.cli.process import run_as_service

if TYPE_CHECKING:
    from streamclf.llm import ChatTeacher


def llm_options(command: Command) -> Command:
    """Pass `llm_url`, `llm`, `llm_timeout` and `at_once`. The URL has no variable, so no text is sent unawares."""
    for add in (
        option("--at-once", type=click.IntRange(1, 64), metavar="N", default=4, help="The most calls at a time."),
        option("--llm-timeout", type=click.FloatRange(0.01, 3600), metavar="SECONDS", default=60, help="For a call."),
        click.option("--llm", metavar="NAME", help="The language model's name. Its key is in STREAMCLF_LLM_KEY."),
        click.option(
            "--llm-url", metavar="URL", help="Send texts to this chat API, such as http://localhost:11434/v1."
        ),
    ):
        command = add(command)
    return command


def chat_teacher(url: str | None, name: str | None, timeout: float, retries: int) -> "ChatTeacher":
    if not url or not name:
        raise click.UsageError("Give both --llm-url and --llm.")
    from streamclf.llm import ChatTeacher

    return ChatTeacher(url, name, timeout=timeout, retries=retries)


@click.command(
    epilog="""\b
Examples:
  streamclf teacher --llm-url http://localhost:11434/v1 --llm llama3.2
  STREAMCLF_LLM_KEY=... streamclf teacher --llm-url https://api.openai.com/v1 --llm gpt-4o-mini --per-day 5000
"""
)
@llm_options
@option("--per-day", type=click.IntRange(min=1), metavar="N", default=1000, help="The most calls in a day, in UTC.")
@redis_options
def teacher(
    llm_url: str | None, llm: str | None, llm_timeout: float, at_once: int, per_day: int, redis_url: str, model: str
) -> None:
    """Have a language model label the review queue. People keep their own audits.

    The limits hold for all of a model's teachers together, and across restarts.
    """
    from streamclf.client import Client
    from streamclf.client.queue_teacher import QueueTeacher
    from streamclf.store.connection.server import Server
    from streamclf.store.serving.allowance import Limits

    chat = chat_teacher(llm_url, llm, llm_timeout, retries=0)  # Each try must count against the limits.
    with Client(redis_url, model) as client:
        refuse_unknown(client, unless_first=True)
        chat, stopping = chat.for_model(client), run_as_service()
        logging.getLogger("streamclf").info("Teaching %r with %s, up to %d calls a day.", model, llm, per_day)
        QueueTeacher(Server(redis_url, model), client, chat, chat.name, Limits(at_once, per_day), stopping).run()
    logging.getLogger("streamclf").info("Stopped.")
