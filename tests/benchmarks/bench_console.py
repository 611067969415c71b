"""How fast the console answers with 10,000 alerts and 30 days of 1,000 hosts.

    python -m tests.benchmarks.bench_console [FOLDER]

The history takes minutes to make, so a folder that is named keeps it for the next run. The delay of
a new alert is measured on real Kafka, in Chromium.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from pipeline.alerts.published import Revision
from pipeline.alerts.terminal import json_line
from pipeline.bus.topics import topic_name
from pipeline.detector.tracking.entities import identify
from pipeline.history.reader import opened
from pipeline.history.recorder import Recorder
from pipeline.history.tables import CONNECTIONS
from pipeline.records.simulator import Office, simulate
from pipeline.records.simulator.names import with_names
from pipeline.web.files import follow_files
from tests.bus.rig import Cluster, Services
from tests.web import browsing
from tests.web.leads import id_of, lead
from tests.web.serving import as_command, ask, in_thread

HOSTS, DAYS, ALERTS = 1000, 30, 10_000
REPEATS, NEW_ALERTS = 5, 10


def main():
    with tempfile.TemporaryDirectory() as scratch:
        history = Path(sys.argv[1] if sys.argv[1:] else scratch, "history")
        if not history.exists():
            record(history)
        time_pages(history, Path(scratch))
        time_new_alerts(Path(scratch))


def alerts():
    return (lead(number, f"peer{number % 2000}.example") for number in range(ALERTS))


def record(history):
    recorder = Recorder(history, recognise=False)
    for flows in simulate(Office(HOSTS, DAYS, seed=0)):
        recorder.add(identify(with_names(flows), ()))
    recorder.add_alerts(map(Revision.of, alerts()))
    recorder.flush()


def time_pages(history, scratch):
    with opened(history) as snapshot:
        records = sum(day.records for day in snapshot.state.days.values())
        rows = snapshot.rows(CONNECTIONS).select("server", "direction").collect()
    inside, outside = (
        rows.filter(direction=direction)["server"].value_counts(sort=True)["server"]
        for direction in ("internal", "outbound")
    )
    rule = {"source": "10.0.0.0/26", "port": 443, "reason": "ours"}
    verdicts = {"id": [id_of(n) for n in range(0, 800, 8)], "verdict": "benign"}
    requests = {
        "The queue": ("/", None),
        "A search for a network": ("/?q=10.0.0.0/25+-tcp/445&order=host", None),
        "An alert": (f"/alerts/{id_of(5003)}", None),
        "A workstation": ("/about?name=10.0.1.50", None),
        "The busiest server": (f"/about?name={inside[0]}", None),
        "A rare peer": (f"/about?name={outside[-1]}", None),
        "The busiest peer": (f"/about?name={outside[0]}", None),
        "A rule's preview": ("/rules?source=10.0.0.0/26&port=443&reason=ours", None),
        "Health": ("/health", None),
        "100 verdicts, then the queue": ("/verdicts", verdicts),
        "A rule, then the rules": ("/rules/add", rule),
    }
    print(f"{ALERTS:,} alerts, and {records:,} records in {len(rows):,} rows of the history")
    with in_thread(scratch, [], history) as served:
        began = clocks()
        follow_files(served.sources)
        print("it starts in {:.1f} s, with {:.1f} s of CPU".format(*clocks() - began))
        print(f"{f'seconds to answer, of {REPEATS}':30} median longest    CPU")
        signed = {"Authorization": f"Bearer {served.token}", "Origin": served.base}
        for name, (path, form) in requests.items():
            times = []
            for repeat in range(REPEATS):
                rule["port"] = 443 + repeat  # another rule each time
                began = clocks()
                answer = ask(served.base, path, form, **signed)
                if form:
                    answer = ask(served.base, answer.headers["location"], **signed)
                times.append(clocks() - began)
                assert answer.status == 200, answer.text
            (median, cpu), longest = np.median(times, axis=0), np.max(times, axis=0)[0]
            print(f"{name:30} {median:6.2f} {longest:7.2f} {cpu:6.2f}")


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def time_new_alerts(scratch):
    services = Services(scratch / "services")
    services.up()
    try:
        with Cluster(services, scratch) as cluster:
            cluster.call("init")
            delays = list(delays_of(cluster))
    finally:
        services.down()
    print(f"a new alert shows after: median {np.median(delays):.2f}, longest {max(delays):.2f}")


def delays_of(cluster):
    def publish(alert):
        cluster.producer.send(topic_name(cluster.settings, "alerts"), json_line(alert).encode())

    for alert in alerts():
        publish(alert)
    cluster.producer.flush()
    serving = as_command("serve", env=cluster.environment)
    with serving as url, browsing.chromium() as browser, browsing.pages(browser) as browse:
        page = browse(url)
        expect(page.locator("#shown")).to_contain_text(f"{ALERTS:,} alerts", timeout=120_000)
        for number in range(ALERTS, ALERTS + NEW_ALERTS):
            time.sleep(number % 7 / 10)  # at any moment between two of the page's questions
            began = time.perf_counter()
            publish(lead(number))
            cluster.producer.flush()
            page.wait_for_function(f"() => document.querySelector('[data-id=\"{id_of(number)}\"]')")
            yield time.perf_counter() - began


if __name__ == "__main__":
    main()
