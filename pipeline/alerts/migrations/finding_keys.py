"""The keys that format 3 gives a finding, worked out for a flagged record of format 2.

An alert that is open at the upgrade is filed under them. So the findings of the same behaviour
come to it, and it keeps its id.
"""

import numpy as np
import polars as pl

from pipeline.keys import Keys, mix, text_keys
from pipeline.records.kinds import FLOWS
from pipeline.records.ports import TO_SERVICE

_REACH, _NAMES, _STRANGERS = (np.array([n], np.uint64) for n in (1, 2, 3))


def finding_keys(records: pl.DataFrame) -> dict[str, Keys]:
    """The `finding`, `sibling` and `subject` of records that have a `kind`.

    The subject is the one that the record would share with other hosts, were its peer new. Were
    its port new too, it would share the `port_subject`.
    """
    key, kind = text_keys(records["entity"]), text_keys(records["kind"])
    if "peer" not in records:  # KDD rows
        return {"finding": mix(key, mix(key, key), kind), "sibling": mix(key)}

    def among(column: str, *values: str) -> np.ndarray:
        return records[column].is_in(values).to_numpy()

    peer, port = text_keys(records["peer"]), FLOWS.port_keys(records)
    inside = among("direction", "internal") & ~among("kind", "dns_tunnel")
    inbound, scan = among("direction", "inbound"), among("kind", "scan")
    flooded, pair, reach = among("kind", "burst") & inbound, mix(key, peer), mix(key, _REACH)
    about = np.select([scan, flooded], [mix(reach, inside), mix(key, port)], pair)
    sizes = np.round(np.log1p(records["src_bytes"].fill_null(0).to_numpy())).astype(np.int64)
    stream = mix(key, port * records.select(TO_SERVICE).to_series().to_numpy(), sizes)
    siblings = [
        (scan | flooded | among("kind", "lateral"), reach),
        (among("kind", "dns_tunnel"), mix(key, _NAMES)),
        (among("kind", "new_peer"), mix(key, _STRANGERS)),
        (among("kind", "novel", "streak", "order"), mix(key)),
        (among("kind", "beacon"), stream),
    ]
    subject = np.select([scan & ~inbound, inside], [mix(port, inside), mix(peer, port)], peer)
    administration = records.select(FLOWS.observed["administration"]).to_series().to_numpy()
    return {
        "finding": mix(key, about, kind),
        "sibling": np.select([when for when, _ in siblings], [own for _, own in siblings], pair),
        "subject": subject,
        "port_subject": np.where(inside & ~administration, mix(port, inside), subject),
    }
