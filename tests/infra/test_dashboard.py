"""The queries of the dashboard and of KEDA, as Prometheus's own tool evaluates them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

INFRA = Path(__file__).parents[2] / "infra"
TARGET = 'namespace="default", job="rarepath"'  # as Prometheus labels a pod
LABELS = {
    "rarepath_lag": ['topic="connections"', 'topic="states"', 'topic="trajectories"'],
    "rarepath_phase": ['phase="detecting"'],
}


def queries():
    panels = json.loads((INFRA / "grafana-dashboard.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel["targets"]):
        yield target["expr"].replace("$job", "rarepath").replace("$__rate_interval", "5m")
    yield from re.findall(r"query: (.*)", (INFRA / "kubernetes/scaling.yaml").read_text())


def test_each_query_has_a_value_that_a_second_worker_does_not_double(tmp_path):
    """Two workers report the same namespace; one forwarder reports its own figures."""
    if not shutil.which("promtool"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("promtool is not installed")
    metrics = set(re.findall(r"\b(?:rarepath|process)_\w+", " ".join(queries())))
    # A counter gains 60 a minute, and a gauge stands at 1.
    series = [
        {
            "series": f'{metric}{{{TARGET}, instance="{instance}", {labels}}}',
            "values": "0+60x99" if metric.endswith("_total") else "1x99",
        }
        for metric in metrics
        for labels in LABELS.get(metric, [""])
        for instance in (["forwarder"] if "forward" in metric else ["one", "two"])
    ]
    checks = [
        {
            "expr": f"round(max({query}))",
            "eval_time": "90m",
            "exp_samples": [{"labels": "{}", "value": expected(query)}],
        }
        for query in queries()
    ]
    assert len(checks) > 20
    path = tmp_path / "test.yml"
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    path.write_text(json.dumps({"tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def expected(query):
    return 3600 if "[1h]" in query else 0 if "1 - rarepath_healthy" in query else 1
