from benchmarks import faults


def test_a_short_fault_run_on_a_cluster_loses_and_doubles_nothing(tmp_path):
    found = faults.run(tmp_path, messages=32_000, kills=4, restarts=1, seed=1, models=12, nodes=2)
    assert found.pop("lessons sent") == found.pop("lessons learnt") >= found.pop("requests sent") == 16_000
    assert found == {
        "answers lost": 0,
        "answers doubled": 0,
        "answers that missed an earlier label": 0,
        "rejected": 0,
        "models unlike the in-process one": 0,
    }
