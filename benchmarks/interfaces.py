"""Everything else that users wait for: files, commands, explanations, forgetting, saving, loading and starting."""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from xlsxwriter import Workbook

from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from benchmarks.timing import rate
from streamclf.demo.server import throwaway_redis
from streamclf.files import Layout, open_table, read_examples
from streamclf.models import Classifier
from streamclf.worker import Worker

SMALL, LARGE = 100, 100_000
FORMATS = ("rows.csv", "rows.csv.gz", "rows.tsv", "rows.jsonl", "rows.json", "rows.xlsx", "fasttext.txt", "folder")
STREAMCLF = (sys.executable, "-m", "streamclf")


def run(corpora: list[Corpus]) -> None:
    by_length = sorted(corpora, key=lambda corpus: corpus.mean_length)
    typical = by_length[len(by_length) // 2]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print_table(
            f"Reading and checking a file of {typical.name}'s rows, in CPU time. The large folder is a tenth the size.",
            {"format": "", f"{SMALL} rows, ms": ".1f", f"{LARGE:,} rows, rows a second": ",.0f"},
            (_reading(typical, folder / name) for name in FORMATS),
        )
        print_table(
            f"Whole commands on {typical.name}'s rows, in seconds on the clock.",
            {"command": "", f"{SMALL} rows": ".2f", f"{LARGE:,} rows": ".2f"},
            _commands(typical, folder),
        )
        print_table(
            "Calls on a trained Classifier, in ms of CPU time.",
            {"file": "", "rows": ",", "explain": ".2f", "forget": ".3f", "save": ".1f", "load": ".1f", "MB": ".1f"},
            (_calls(part, folder / "model") for corpus in corpora for part in (corpus[:SMALL], corpus)),
        )
        print_table("Starting, in seconds on the clock.", {"what": "", "seconds": ".2f"}, _starts(folder))


def _reading(corpus: Corpus, path: Path) -> tuple[str, float, float]:
    def rows_a_second(rows: int) -> float:
        file = _write(corpus, rows, path.with_name(f"{rows}-{path.name}"))
        return max(rate(rows, lambda: _read(file)) for _ in range(2))

    return path.name, 1000 * SMALL / rows_a_second(SMALL), rows_a_second(LARGE if path.suffix else LARGE // 10)


def _read(path: Path) -> None:
    with open_table(str(path), Layout()) as table, read_examples(table, Layout()) as examples:
        for _ in examples.batches():
            pass


def _write(corpus: Corpus, count: int, path: Path) -> Path:
    pairs = list(islice(cycle(zip(corpus.texts, corpus.labels, strict=True)), count))
    records = ({"text": text, "label": label} for text, label in pairs)
    if path.suffix == ".xlsx":
        with Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
            sheet = book.add_worksheet()
            for row, cells in enumerate([("text", "label"), *pairs]):
                sheet.write_row(row, 0, cells)
    elif not path.suffix:
        for row, (text, label) in enumerate(pairs):
            (path / label).mkdir(parents=True, exist_ok=True)
            (path / label / f"{row}.txt").write_text(text, encoding="utf-8")
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8", newline="") as file:
            if path.suffix == ".json":
                json.dump(list(records), file, ensure_ascii=False)
            elif path.suffix == ".jsonl":
                file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            elif path.suffix == ".txt":
                file.writelines(f"__label__{'_'.join(y.split())} {' '.join(x.split())}\n" for x, y in pairs)
            else:
                csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(
                    [("text", "label"), *pairs]
                )
    return path


def _commands(corpus: Corpus, folder: Path) -> Iterator[tuple[object, ...]]:
    files = [str(_write(corpus, rows, folder / f"{rows}.csv")) for rows in (SMALL, LARGE)]
    yield "eval", *(_seconds(*STREAMCLF, "eval", file) for file in files)
    yield "eval --plot", *(_seconds(*STREAMCLF, "eval", file, "--plot", str(folder / "plot.png")) for file in files)
    with throwaway_redis() as server, Worker(server.url).running():
        where = ("--redis-url", server.url)
        yield f"train, on {server.description}", *(_seconds(*STREAMCLF, "train", file, *where) for file in files)
        for name in ("out.csv", "out.jsonl", "out.xlsx"):
            options = (*where, "-o", str(folder / name))
            yield f"predict -o {name}", *(_seconds(*STREAMCLF, "predict", file, *options) for file in files)


def _calls(corpus: Corpus, path: Path) -> tuple[object, ...]:
    model, ids = Classifier(), [str(row) for row in range(len(corpus))]
    model.learn_many(corpus.texts, corpus.labels, ids=ids)
    asked, remembered = corpus.texts[:SMALL], [example.id for example in model.examples()][-SMALL:]
    explain = rate(len(asked), lambda: [model.predict(text, explain=True) for text in asked])
    save, load = rate(1, lambda: model.save(path)), rate(1, lambda: Classifier.load(path))
    forget = rate(len(remembered), lambda: [model.forget(id) for id in remembered])
    return corpus.name, len(corpus), *(1000 / each for each in (explain, forget, save, load)), path.stat().st_size / 1e6


def _starts(folder: Path) -> Iterator[tuple[str, float]]:
    first_answer = "import streamclf; m = streamclf.Classifier(); m.learn_many(['a', 'b'], [0, 1]); m.predict('a')"
    starts = {
        "streamclf --help": (*STREAMCLF, "--help"),
        "streamclf train --help": (*STREAMCLF, "train", "--help"),
        "from streamclf import Client": (sys.executable, "-c", "from streamclf import Client"),
        "a Classifier's first answer, kernels cached": (sys.executable, "-c", first_answer),
        "streamclf demo": (*STREAMCLF, "demo"),
    }
    for name, command in starts.items():
        yield name, min(_seconds(*command) for _ in range(3))
    compile_all = (sys.executable, "-c", "from streamclf.models import warm_up; warm_up()")
    yield "first compilation", _seconds(*compile_all, NUMBA_CACHE_DIR=str(folder / "kernels"))


def _seconds(*command: str, **variables: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")
    return time.perf_counter() - start
