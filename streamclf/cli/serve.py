"""`streamclf serve`."""

import click

from streamclf.cli.options import option, redis_options
from streamclf.cli.process import tune_process


@click.command(
    epilog="""\b
Examples:
  streamclf serve
  streamclf serve --port 8080 --token "$TOKEN"
  curl -H "Authorization: Bearer $TOKEN" -d '{"text": "card declined"}' localhost:8080/v1/models/default/predict
"""
)
@redis_options
@option("--host", metavar="ADDRESS", default="127.0.0.1", help="Where to listen. 0.0.0.0 is every address.")
@option("--port", metavar="N", type=click.IntRange(0, 65535), default=8000, help="0 takes any free port.")
@option("--token", metavar="TEXT", help="What callers must present. Without it, one is made and printed in a link.")
def serve(redis_url: str, model: str, host: str, port: int, token: str | None) -> None:
    """Serve the HTTP API, the metrics and the dashboard. Answers come from a worker, which runs separately."""
    from streamclf import web

    tune_process()
    web.serve(
        redis_url, model, host=host, port=port, token=token, on_ready=lambda link: click.echo(f"Dashboard: {link}")
    )
