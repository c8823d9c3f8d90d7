import subprocess
import sys


def test_a_quiet_process_frees_old_cycles():
    script = """
import gc, threading, weakref
from streamclf.cli import process
process._COLLECTION_SECONDS = 0.05
process.tune_process()
class Connection: ...
closed, freed = Connection(), threading.Event()
closed.parser = closed
weakref.finalize(closed, freed.set)
gc.collect()
del closed
assert freed.wait(20)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
