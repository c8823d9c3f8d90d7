"""The `streamclf` command. A subcommand is imported only when it runs, so that help comes at once."""

import errno
import gc
import io
import logging
import sys
from importlib import import_module

import click

from streamclf.cli.terminal import LogFormatter, printable
from streamclf.errors import StreamclfError, not_text

# Name: (module, function, summary), by job, in the order in which a newcomer needs them.
_JOBS = {
    "Try it": {
        "demo": ("demo", "demo", "Watch a model learn, on a throwaway Redis."),
        "eval": ("evaluate", "evaluate", "Measure how well a model learns a file. Needs no Redis."),
    },
    "Run the service": {
        "worker": ("worker", "worker", "Learn from the train stream and answer the predict stream."),
        "serve": ("serve", "serve", "Serve the HTTP API, the metrics and the dashboard."),
        "teacher": ("teacher", "teacher", "Have a language model label the review queue."),
        "status": ("admin", "status", "Show what the model has learnt, its workers and its backlog."),
        "config": ("admin", "config", "Show or change the model's settings."),
    },
    "Teach and ask": {
        "train": ("train", "train", "Teach the model the labelled rows of a file."),
        "predict": ("predict", "predict", "Label a text, or every row of a file."),
        "relabel": ("examples", "relabel", "Label a request or an example by its id."),
    },
    "Look after labels and examples": {
        "labels": ("labels", "labels", "List, describe, rename, merge or retire labels."),
        "drift": ("labels", "drift", "Show when labels changed their meaning, or take a switch back."),
        "examples": ("examples", "examples", "Search the remembered examples."),
        "suspects": ("examples", "suspects", "List the examples that are likeliest to be mislabelled."),
        "forget": ("examples", "forget", "Unlearn an example, or all of a source's labels."),
        "erase": ("examples", "erase", "Remove texts from the model and from all of Redis."),
    },
    "Retrain, back up and undo": {
        "rebuild": ("admin", "rebuild", "Try other settings on the remembered examples, and switch to them."),
        "export": ("exporting", "export", "Write the model, or its remembered examples, to a file."),
        "import": ("admin", "import_", "Replace the model with a saved one."),
        "rollback": ("admin", "rollback", "Return to a snapshot, or drop a stretch of the training log."),
    },
    "For scripts": {
        "operate": ("operate", "operate", "Do any operation by its own name and fields, and print JSON."),
    },
    "Manage customers": {
        "models": ("tenants", "models", "List the models, or delete one."),
        "keys": ("tenants", "keys", "List, create or revoke keys for the HTTP API."),
    },
}
_COMMANDS = {name: command for commands in _JOBS.values() for name, command in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, function, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, _, summary) in commands.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except StreamclfError as error:
            raise click.ClickException(printable(error)) from None
        except UnicodeEncodeError as error:
            raise click.ClickException(str(not_text(error))) from None
        except OSError as error:
            if error.errno == errno.EPIPE:  # Click ends quietly when `| head` has seen enough.
                raise
            reason = f"{error.filename}: {error.strerror}." if error.filename else error
            raise click.ClickException(printable(reason)) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\b
Examples:
  streamclf demo
  streamclf eval tickets.xlsx
  streamclf worker &
  streamclf train tickets.xlsx
  streamclf predict "my card was declined"
""",
)
@click.version_option(package_name="streamclf", message="%(package)s %(version)s")
def main() -> None:
    """An online text classifier that learns from Redis streams."""
    gc.set_threshold(50_000)  # Rows come by the thousand and hold no cycles, so frequent collections only cost time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may be in a script that the locale lacks.
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    logging.basicConfig(handlers=[handler])
