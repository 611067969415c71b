"""Makes the sample of today's open alerts: `python -m tests.alerts.saved`.

It is a model that was saved while many attacks went on at once. The samples of released formats
never change.
"""

from pathlib import Path

import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.storage import FORMAT
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate

SAMPLES = Path(__file__).with_name("samples")
OFFICE, MINUTE = Office(hosts=7, days=2, seed=3, noise=False), 60
STOP = DAY + 14 * HOUR
ATTACKS = (
    Attack("scan", STOP - MINUTE, 1, duration=4 * MINUTE),
    Attack("flood", STOP - 2 * MINUTE, 2, duration=3 * MINUTE),
    Attack("guessing", STOP - 10 * MINUTE, 3),
    Attack("beacon", STOP - 10 * HOUR, 4, duration=18 * HOUR),
    Attack("exfiltration", STOP - 15 * MINUTE, 5),
    Attack("spraying", STOP - 1.5 * HOUR, duration=4 * HOUR),
    Attack("slow-scan", STOP - 4 * HOUR, 6),
)


def traffic():
    """The training day, the hours up to the stop, and the rest."""
    flows = pl.concat(simulate(OFFICE, ATTACKS))
    ends = flows["ts"] + flows["duration"].fill_null(0) - OFFICE.start
    trained, stop = ((ends >= time).arg_max() for time in (DAY, STOP))
    return flows[:trained], flows[trained:stop], flows[stop:]


def main():
    clean, before, _ = traffic()
    settings, alerter = DetectorSettings(memory=20), Alerter(AlertSettings())
    detector = Detector(train(clean, settings))
    for scored in detector.process(before):
        alerter.follow(scored, now=0.0)
    save_checkpoint(detector.checkpoint.kept(settings, alerter.dump()), SAMPLES / f"{FORMAT}.model")


if __name__ == "__main__":
    main()
