"""Records made ready for the several passes of a training or a hunt."""

from collections.abc import Sequence

from pipeline.detector.exclusion import excluded
from pipeline.detector.stages.assign import SLICE, unlabelled
from pipeline.records.files import Records, as_batches
from pipeline.spool import Spool, evenly_cut


def spooled(records: Records, home_net: Sequence[str], exclude: Sequence[str] = ()) -> Spool:
    """The records that are not excluded, identified and without their labels. Close it after."""
    batches = as_batches(records)
    if exclude:
        batches = (batch.filter(~excluded(batch, exclude)) for batch in batches)
    spool = Spool()
    for batch in evenly_cut(batches, SLICE):
        spool.append(unlabelled(batch, home_net))
    return spool
