"""The example alerting rules, as Prometheus's own tool evaluates them."""

import json
import os
import shutil
import subprocess

import pytest

from tests.bus.rig import ROOT

# For each rule: a metric, its values by the minute when all is well, and when it is not.
CASES = {
    "WorkerUnhealthy": ("healthy{}", "1x99", "0x99"),
    "RoleMissing": ('workers{role="score"}', "2x99", "0x99"),
    "FallingBehind": ('lag{topic="connections"}', "9000-10x99", "0+10x99"),
    "SensorSilent": ('sensor_age_seconds{sensor="east"}', "5x99", "0+60x99"),
    "InputSilent": ('last_record_age_seconds{partition="0"}', "5x99", "0+60x99"),
    "ManyRejected": ("rejected_total{}", "0+1x99", "0+50x99"),
    "LostRecords": ("lost_messages_total{}", "7x99", "0x60 7x38"),
    "NotLearning": ("model_version{}", "1+1x99", "1x99"),
    "AlertsNotDelivered": ("forward_refused_total{}", "7x99", "0x60 7x38"),
}
OTHERS = {
    'phase{phase="catching_up"}': "1x99",
    'sensor_age_seconds{sensor="west"}': "5x99",
    "read_total{}": "0+1000x99",
    "learned_total{}": "0+1000x99",
    **{
        f"{name}_total{{}}": "0x99"
        for name in ("lost_blocks", "oversized", "dropped", "forward_lost")
    },
}


@pytest.mark.parametrize("fault", [None, *CASES])
def test_each_fault_fires_its_own_rule_alone(fault, tmp_path):
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool is not installed")
    series = {metric: bad if rule == fault else good for rule, (metric, good, bad) in CASES.items()}
    firing = [{"labels": f'{{alertname="Rarepath{fault}"}}', "value": 1}] if fault else []
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f"rarepath_{metric}", "values": values}
            for metric, values in (series | OTHERS).items()
        ],
        "promql_expr_test": [{"expr": query, "eval_time": "90m", "exp_samples": firing}],
    }
    path = tmp_path / "test.yml"
    rules = str(ROOT / "infra/prometheus-rules.yml")
    path.write_text(json.dumps({"rule_files": [rules], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
