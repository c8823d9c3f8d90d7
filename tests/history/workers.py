"""Worker processes that start in milliseconds, since they are forked from one that has loaded the kernels."""

import logging
import multiprocessing
import signal
import threading

from streamclf import Classifier, NaiveBayes, Tagger
from streamclf.worker import Worker

for kind in Classifier, NaiveBayes, Tagger:
    (model := kind()).learn_many(["one", "two"], ["a", "b"], ids=[1, 2])
    model.erase(id=1)
    model.rebuilt().predict("two", explain=True)

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__])


def start(url, snapshot_every):
    (process := _CONTEXT.Process(target=_serve, args=(url, snapshot_every), daemon=True)).start()
    return process


def _serve(url, snapshot_every):
    logging.basicConfig(level=logging.ERROR)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stopping.set).start())
    Worker(url, snapshot_every=snapshot_every, claim_after=0.5, stopping=stopping).run()
