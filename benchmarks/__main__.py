"""The one command that runs the sections and prints their tables as Markdown."""

import os
import platform
from importlib import import_module
from pathlib import Path

import click

SECTIONS = (
    "accuracy",
    "ordered",
    "mishaps",
    "robustness",
    "spelling",
    "boilerplate",
    "fields",
    "speed",
    "vectors",
    "few_labels",
    "confidence",
    "live",
    "live_served",
    "teacher",
    "tags",
    "review",
    "service",
    "waits",
    "served_encoder",
    "many_models",
    "neighbours",
    "clients",
    "operations",
    "interfaces",
    "integrations",
)


@click.command(epilog="\b\nExample:\n  python -m benchmarks data/ accuracy speed --peers peers.jsonl")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--only", metavar="NAME,...", help="Use these files of the folder alone.")
@click.option(
    "--peers",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Read the peers' accuracy from this JSON Lines file, and add what it lacks. They are slow to run.",
)
@click.option("--encoder", metavar="NAME", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
def main(folder: Path, sections: tuple[str, ...], only: str | None, peers: Path | None, encoder: str) -> None:
    """Measure streamclf and its peers on FOLDER's *.jsonl files, which hold one {"text", "label"} a line."""
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = (
        "1"  # Idle threads spin, and count as CPU time.
    )
    from benchmarks.corpus import Corpus
    from streamclf.models import warm_up

    paths = [folder / f"{name}.jsonl" for name in only.split(",")] if only else sorted(folder.glob("*.jsonl"))
    if missing := [str(path) for path in paths or [folder / "*.jsonl"] if not path.is_file()]:
        raise click.UsageError(f"There is no {', '.join(missing)}.")
    corpora = [Corpus.read(path) for path in paths]
    warm_up()
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores.\n")
    arguments = {
        "boilerplate": [folder],
        "fields": [folder],
        "speed": [folder],
        "accuracy": [peers],
        "vectors": [encoder, peers],
        "few_labels": [encoder],
        "served_encoder": [encoder],
        "confidence": [folder, encoder],
        "teacher": [folder, encoder],
        "tags": [folder, peers],
        "ordered": [folder, peers],
    }
    for section in sections or SECTIONS:
        print(f"## {section.replace('_', ' ').capitalize()}\n")
        import_module(f"benchmarks.{section}").run(corpora, *arguments.get(section, []))


if __name__ == "__main__":
    main()
