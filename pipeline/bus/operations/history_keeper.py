"""Keeping a history's folder from the history topic and the alerts topic.

The folder itself stores how far each has been read, in the same change as the rows. So a killed
keeper goes on exactly where its folder ends, and an empty folder is rebuilt from the topics.
"""

import logging
import threading
import time
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, TopicPartition

from pipeline.alerts.published import Revision
from pipeline.bus.agents.history import as_sent
from pipeline.bus.delivery import blocks
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.metadata import required
from pipeline.bus.settings import BusSettings
from pipeline.bus.topics import HISTORY, topic_name
from pipeline.history.recorder import Recorder
from pipeline.history.settings import HistorySettings

FLUSH_SECONDS = 10.0

log = logging.getLogger(__name__)


def keep_history(
    bus: BusSettings, path: Path, settings: HistorySettings, stopping: threading.Event | None
) -> None:
    """Record until `stopping` is set or, with none, up to where the topics end now."""
    names = [topic_name(bus, topic) for topic in (HISTORY, "alerts")]
    with kafka_client(bus) as admin:
        found = required(admin, bus, names)
    places = [TopicPartition(name, partition) for name in names for partition in found[name]]
    recorder = Recorder(path, settings, recognise=False)
    with kafka_client(bus, KafkaConsumer, auto_offset_reset="earliest") as consumer:
        consumer.assign(places)
        ends, flushed = consumer.end_offsets(places), time.monotonic()
        for place, oldest in consumer.beginning_offsets(places).items():
            consumer.seek(place, recorder.position.get(_key(place), [oldest])[0])
        log.info("keeping the history in %s", path)

        def goes_on() -> bool:
            if stopping:
                return not stopping.is_set()
            return any(consumer.position(place) < end for place, end in ends.items())

        while goes_on():
            for place, messages in consumer.poll(500).items():
                for message in messages:
                    _take(recorder, place, message, is_block=place.topic == names[0])
            if time.monotonic() - flushed >= FLUSH_SECONDS:
                recorder.flush()
                flushed = time.monotonic()
    recorder.flush()
    for line in recorder.summary():
        log.info("%s", line)


def _take(recorder: Recorder, place: TopicPartition, message: Any, is_block: bool) -> None:
    [expected] = recorder.position.get(_key(place), [message.offset])
    if is_block and message.offset > expected:  # the alerts topic may be compacted
        log.warning(
            "%s: retention removed %d unread messages", _key(place), message.offset - expected
        )
        recorder.note_gap(message.timestamp / 1000)
    recorder.position[_key(place)] = [message.offset + 1]
    try:
        if not is_block:
            recorder.add_alerts([Revision.parse(message.value or b"")])
            return
        header, frame = blocks.decode(HISTORY, message.value)
    except ValueError as error:
        log.warning("%s: passed over offset %d: %s", _key(place), message.offset, error)
        return
    # A worker that takes over sends its predecessor's last blocks again.
    producer = f"{place.topic} from {header.producer}"
    if not blocks.is_repeat(header, recorder.position.get(producer)):
        recorder.position[producer] = header.number
        if header.type == HISTORY:
            recorder.add(as_sent(frame))
        else:
            recorder.add_findings(frame)


def _key(place: TopicPartition) -> str:
    return f"{place.topic} partition {place.partition}"
