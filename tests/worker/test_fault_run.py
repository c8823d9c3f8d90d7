from benchmarks import faults


def test_a_short_fault_run_loses_and_doubles_nothing(tmp_path):
    assert faults.run(tmp_path, messages=40_000, kills=5, restarts=2, seed=1) == {
        "lessons sent": 20_000,
        "lessons learnt": 20_000,
        "requests sent": 20_000,
        "answers lost": 0,
        "answers doubled": 0,
        "answers that missed an earlier label": 0,
        "rejected": 0,
        "model identical to the in-process one": True,
    }
