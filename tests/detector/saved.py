"""Makes the saved sample of today's model format: `python -m tests.detector.saved`.

Run it when a new format is released. The samples of released formats never change.
"""

from pathlib import Path

import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model.archive import FORMAT
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, Attack, Office, simulate

SAMPLES = Path(__file__).with_name("samples")
# What follows from the stored state alone. Scores are left out, since they may be retuned.
KEPT = ("number", "state", "window", "dwell")


def go_on(detector, alerter, records):
    """The scores of `records`, and the last revision of the alert on the guessing."""
    scored = list(detector.process(records))
    alerts = [alert for part in scored for alert in alerter.follow(part, now=0.0)]
    *_, alert = (a for a in [*alerts, *alerter.flush(now=0.0)] if a["rule"]["name"] == "burst")
    return pl.concat(part.records for part in scored), alert


def main():
    """Stop in the middle of an attack, and keep the records that follow."""
    settings = DetectorSettings(memory=20, refresh=700)
    detector = Detector(train(pl.concat(simulate(Office(3, 2))), settings))
    alerter = Alerter(AlertSettings())
    records = pl.concat(simulate(Office(3, 1, seed=1), [Attack("guessing", DAY / 2)]))
    cut = (records["label"] == "guessing").arg_true()[200]
    go_on(detector, alerter, records[:cut])
    save_checkpoint(detector.checkpoint.kept(settings, alerter.dump()), SAMPLES / f"{FORMAT}.model")
    rest = records[cut : cut + 400]
    scored, alert = go_on(detector, alerter, rest)
    expected = rest.hstack(scored.select(*KEPT, "pace"))
    episode = pl.lit(int(alert["rarepath"]["alert_id"], 16), pl.UInt64)
    expected = expected.with_columns(count=alert["rarepath"]["count"], episode=episode)
    expected.write_parquet(SAMPLES / f"{FORMAT}.parquet")


if __name__ == "__main__":
    main()
