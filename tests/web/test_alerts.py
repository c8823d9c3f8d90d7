"""The shipped alert rules, as Prometheus' own tool runs them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy" / "alerts.yml"

# Each metric's value while all is well.
HEALTHY = {"redis_up": 1, "workers": 2, "problem": 0, "backlog": 3, "stalled_groups": 0, "traffic_changed": 0}
HEALTHY |= {"precision_promised": 1, "accuracy_stale": 0, "accuracy_low": 0.85, "accuracy_high": 0.9}
HEALTHY |= {"held": 40, "drifts": 1, "rejected_total": 7}

# For each alert, what some metrics become after half an hour, and the minute by which it must fire.
FAULTS = {
    "Unreachable": ({"redis_up": 0}, 35),
    "NoWorker": ({"workers": 0}, 35),
    "Problem": ({"problem": 1}, 35),
    "Backlog": ({"backlog": "200+50"}, 45),
    "Rejections": ({"rejected_total": 8}, 35),
    "StalledGroup": ({"stalled_groups": 1}, 65),
    "TrafficChanged": ({"traffic_changed": 1, "precision_promised": 0}, 95),
    "PrecisionNotPromised": ({"precision_promised": 0}, 95),
    "AccuracyStale": ({"accuracy_stale": 1}, 1500),
    "AccuracyFell": ({"accuracy_low": 0.75, "accuracy_high": 0.82}, 95),
    "LabelsHeld": ({"held": 90}, 35),
    "Drift": ({"drifts": 2}, 35),
}


def case(alert, later, minute, earlier=HEALTHY):
    series = [
        {"series": f'streamclf_{name}{{model="m"}}', "values": f"{earlier[name]}x30 {value}x{minute}"}
        for name, value in (HEALTHY | later).items()
    ]
    firing = [{"labels": f'{{alertname="Streamclf{alert}"}}', "value": 1}] if alert else []
    check = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{minute}m"}
    return {"interval": "1m", "input_series": series, "promql_expr_test": [check | {"exp_samples": firing}]}


@pytest.mark.skipif(not shutil.which("promtool"), reason="It needs promtool, of Debian's package prometheus.")
def test_each_fault_raises_its_own_alert_and_no_other(tmp_path):
    cases = [case(alert, *fault) for alert, fault in FAULTS.items()]
    cases.append(case("Rejections", {"rejected_total": 1}, 35, HEALTHY | {"rejected_total": "_"}))
    cases += [case(None, {}, 5), case(None, {"backlog": "9000-100", "accuracy_low": 0.82, "accuracy_high": 0.87}, 95)]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    for command in ["check", "rules", RULES], ["test", "rules", tmp_path / "cases.yml"]:
        result = subprocess.run(["promtool", *command], capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_rule_is_tried_and_documented_and_reads_metrics_that_exist(http, trained):
    rules = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == [f"Streamclf{alert}" for alert in FAULTS]
    runbook = (ROOT / "docs" / "operations.md").read_text()
    assert [alert for alert in FAULTS if f"`{alert}`" not in runbook] == []
    served = set(re.findall(r"^# TYPE (\w+)", http.get("/metrics").text, re.MULTILINE))
    assert {name for rule in rules for name in re.findall(r"streamclf_\w+", rule["expr"])} <= served
