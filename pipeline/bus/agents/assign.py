"""The agent on the input topic: it reads messages, and gives each record its state."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np
import orjson
import polars as pl

from pipeline.arrays import Integers
from pipeline.bus.agents.block_types import ONLY_FOR_ASSIGN
from pipeline.bus.agents.columns import SOURCE, stamped
from pipeline.bus.agents.naming import joined, routed, with_shared_devices
from pipeline.bus.agents.pacing import Lead
from pipeline.bus.delivery.frames import reordered
from pipeline.bus.delivery.merging import log_order
from pipeline.bus.redis.devices import SharedDevices
from pipeline.bus.redis.last_seen import note_last_seen
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import NamespaceLayout, Store
from pipeline.bus.step import MESSAGE_TIME, Batch, Message, Output
from pipeline.columns import without
from pipeline.detector.model.version import Model
from pipeline.detector.stages.assign import assign
from pipeline.identity.names import Names
from pipeline.records import Rejection, parse_messages
from pipeline.records.health import CHECKED, HealthCheck
from pipeline.records.schema import ANSWER, KDD, LOOKUP, QUESTION, count_lookups, without_lookups

SENSOR = "sensor"  # the kind of record that warm-up has begun with
WARM_UP = "warm_up"  # a hash: records `offered` to the learner, `settled` by it, and `held`
PUBLISHED_REJECTIONS = 100  # All rejected lines of a message are counted, and this many published.
EXCERPT = 1000  # bytes of a rejected message
KEY_LENGTH = 256  # bytes of a message key that name an entity

log = logging.getLogger(__name__)


def send_assigned(
    model: Model,
    records: pl.DataFrame,
    layout: NamespaceLayout,
    output: Output,
    sightings: pl.DataFrame | None = None,
) -> pl.Series:
    """Give the records their states, send them to `update`, and return each one's entity."""
    assigned = stamped(without(assign(model, records), *ONLY_FOR_ASSIGN), layout.epoch, model)
    if sightings is None:
        output.send("states", assigned, assigned["shard"])
    else:
        _send_mixed([assigned, routed(sightings, model.settings.home_net)], layout, output)
    if "direction" in assigned:
        output.count(external=int((assigned["direction"] == "external").sum()))
    return assigned["entity"]


class AssignAgent:
    def __init__(
        self, store: Store, models: Models, started: float, home_net: Sequence[str] = ()
    ) -> None:
        self._store, self._models, self._started = store, models, started
        self._warm, self._home_net = False, home_net
        self._devices = SharedDevices(store)
        self._health, self.lead = HealthCheck(), Lead(store)
        # Warm-up's records never reach `update`, so they get what names this worker has seen.
        self._early_names: Names | None = None

    def ready(self) -> bool:
        """During warm-up the learner gets one round at a time, or a backlog would all go to it."""
        if self._warm:
            return self.lead.may_go_on()
        has_model = self._models.catalogue() is not None
        counts = self._store.counters(WARM_UP)
        settled = counts.get("settled", 0) >= counts.get("offered", 0)
        self._warm = has_model and settled
        return settled

    def step(self, batches: list[Batch], output: Output) -> None:
        model = self._models.live()
        sensor = model.sensor if model else self._store.get(SENSOR).decode()
        messages = [*chain.from_iterable(batch.messages for batch in batches)]
        partitions = np.repeat([b.partition for b in batches], [len(b.messages) for b in batches])
        parsed = parse_messages([message.value for message in messages], sensor=sensor or None)
        output.count(skipped=parsed.skipped, rejected=len(parsed.rejections))
        output.publish("rejected", _rejected(parsed.rejections, messages, partitions))
        if parsed.frame is None and parsed.sightings is None:
            return
        times = np.concatenate([batch.times for batch in batches])
        origins = pl.DataFrame(
            {
                "partition": partitions.astype(np.int32),
                "offset": np.array([message.offset for message in messages], np.int64),
                MESSAGE_TIME: times,
                "backlog": times < self._started,
            }
        )
        sightings = _with_origins(parsed.sightings, origins)
        if sightings is not None and sensor == KDD:
            output.count(skipped=len(sightings))
            sightings = None
        output.count(names=0 if sightings is None else len(sightings))
        records = parsed.frame
        if records is not None:
            if records["sensor"][0] == KDD:
                origins = origins.with_columns(entity=_entities(messages, partitions.tolist()))
            records = without(records, "label").hstack(origins[records["message"]])
            records = records.sort(MESSAGE_TIME, maintain_order=True)  # once, not for each block
        home_net = model.settings.home_net if model else self._home_net
        records, sightings = with_shared_devices(
            self._devices.current(), records, sightings, home_net
        )
        self._devices.keep(output)
        if records is None:
            if sightings is not None and model:
                _send_mixed([routed(sightings, home_net)], self._store.layout, output)
            elif sightings is not None:
                self._offer(None, sightings, sensor, output)
            return
        places = records.drop_in_place("message")
        lookups = count_lookups(records)
        output.count(read=len(records) - lookups, names=lookups)
        self._check_health(without_lookups(records), output)
        observers = {name: float(times[own].max()) for name, own in parsed.observers.items()}
        note_last_seen(self._store, records, observers, output)
        self.lead.resize(records)
        if model:
            self._early_names = None
            self.lead.note(records)
            entities = send_assigned(model, records, self._store.layout, output, sightings)
            output.needs_merging = sightings is not None or not _are_keys(
                entities, places, messages
            )
            return
        output.expect(SENSOR, sensor.encode())
        output.set(SENSOR, records["sensor"][0].encode())
        self._offer(records, sightings, records["sensor"][0], output)

    def _check_health(self, flows: pl.DataFrame, output: Output) -> None:
        checked = flows[["partition", *(name for name in CHECKED if name in flows)]]
        for (partition,), own in checked.group_by("partition"):
            output.count(out_of_order=self._health.count(own, partition).get("out_of_order", 0))
        for notice in self._health.new_notices():
            log.warning(notice)

    def _offer(
        self,
        records: pl.DataFrame | None,
        sightings: pl.DataFrame | None,
        sensor: str,
        output: Output,
    ) -> None:
        """Send warm-up the named records and the lookups. `update` gets only what names servers."""
        if sightings is not None:
            kind = pl.col("sighting")
            naming = sightings.filter(kind != QUESTION).with_columns(kind.replace(LOOKUP, ANSWER))
            _send_mixed([routed(naming, self._home_net)], self._store.layout, output)
        rows = pl.concat((p for p in (records, sightings) if p is not None), how="diagonal")
        rows = reordered(rows, _as_they_came(rows))
        if "ts" in rows:
            self._early_names = self._early_names or Names(self._home_net)
            rows = joined(
                [(self._early_names, rows)], _as_they_came if records is None else log_order
            )
        if sensor:  # before the first flow, nobody knows what kind of model there will be
            output.increment(WARM_UP, {"offered": len(rows)})
            output.send("warm_up", rows.with_columns(sensor=pl.lit(sensor)))


def _send_mixed(frames: list[pl.DataFrame], layout: NamespaceLayout, output: Output) -> None:
    """Send flows and sightings in one frame. It is sorted by partition too, which saves a copy."""
    rows = pl.concat(frames, how="diagonal")
    order = _as_they_came(rows)
    places = rows["shard"].to_numpy()[order] % layout.partitions["states"]
    rows = reordered(rows, order[np.argsort(places, kind="stable")])
    output.send("states", rows, rows["shard"])


def _with_origins(rows: pl.DataFrame | None, origins: pl.DataFrame) -> pl.DataFrame | None:
    return None if rows is None else rows.drop("message").hstack(origins[rows["message"]])


def _as_they_came(rows: pl.DataFrame) -> Integers:
    return np.lexsort([rows[name].to_numpy() for name in reversed((MESSAGE_TIME, *SOURCE))])


def _are_keys(entities: pl.Series, places: pl.Series, messages: list[Message]) -> bool:
    """Whether each entity is the key of the message at its place."""
    keys = [messages[place].key for place in places.to_list()]
    return entities.cast(pl.Binary).to_list() == keys


def _entities(messages: list[Message], partitions: list[int]) -> pl.Series:
    """KDD rows have no address, so the key of their message names their entity."""
    keys = (message.key for message in messages)
    return pl.Series(
        key[:KEY_LENGTH].decode(errors="backslashreplace") if key else f"partition {partition}"
        for key, partition in zip(keys, partitions, strict=True)
    )


def _rejected(
    rejections: list[Rejection], messages: list[Message], partitions: Integers
) -> Iterator[tuple[None, bytes]]:
    for index, alike in groupby(rejections, key=lambda rejection: rejection.message):
        message = messages[index]
        excerpt = (message.value or b"")[:EXCERPT].decode(errors="backslashreplace")
        for _, line, reason in islice(alike, PUBLISHED_REJECTIONS):
            where = {"partition": int(partitions[index]), "offset": message.offset, "line": line}
            yield None, orjson.dumps({"reason": reason, **where, "message": excerpt})
