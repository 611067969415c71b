"""Devices that all workers share, on real Kafka and Redis."""

from functools import partial

import orjson
import polars as pl

from pipeline.bus.agents.naming import routed
from pipeline.bus.redis.devices import DEVICES, SharedDevices, stored_devices
from pipeline.bus.step import Output
from pipeline.detector.model_file import load_checkpoint
from pipeline.detector.tracking.entities import keyed
from pipeline.identity.names import Names
from pipeline.records import parse_messages
from tests.alerts.scenes import latest
from tests.identity import office as o
from tests.identity.office import DAY, LAPTOP, MONDAY, STRANGER
from tests.records.name_logs import RESOLVER, SERVER, dns


def test_a_roaming_laptop_gives_one_alert_through_two_workers_and_a_kill(cluster):
    past, future = o.before_and_after(o.usual_records())
    cluster.call("train", o.write(cluster.folder / "past.json", past), "--model", "model")
    cluster.call("init", "--model", "model", "--partitions", 4)
    records = o.as_written(o.roaming(future + o.hourly_beacon(LAPTOP)))
    workers = [cluster.start("--frozen") for _ in range(2)]

    def send(days, mark):
        """Each day's address has a partition of its own, and its lease lies in another."""
        for day in days:
            today = (r for r in records if (r["ts"] - MONDAY) // DAY == day and mark in r)
            place = {"partition": (day + (mark == "mac")) % 4}
            cluster.send([(None, orjson.dumps(r)) for r in today], lambda _, place=place: place)

    # On a live network, a lease comes well before the flows that matter.
    for days, mark in ((range(5), "mac"), (range(2), "src_ip")):
        send(days, mark)
        cluster.drained()
    send([2], "src_ip")
    workers[0].kill()
    cluster.start("--frozen")
    send([3, 4], "src_ip")
    cluster.drained()
    [alert] = o.about(latest(cluster.read("alerts")), "beacon", STRANGER)
    assert alert["host"]["id"] == [LAPTOP]
    assert len(alert["host"]["ip"]) > 1

    cluster.call("model", "save", "saved")
    saved = Names.loaded(load_checkpoint(cluster.folder / "saved").names).devices
    assert saved.find("10.0.1.104").id == LAPTOP


def lease(store, worker, time, address, *, committed):
    worker.current().devices.lease(time, address, o.mac_of(LAPTOP), None)
    worker.keep(output := Output())
    if committed:
        store.redis.hset(store.key(DEVICES), mapping=output.fields[DEVICES])
        for field, amount in output.increments[DEVICES].items():
            store.redis.hincrby(store.key(DEVICES), field, amount)


def test_a_worker_reads_the_devices_anew_only_if_redis_does_not_hold_just_what_it_wrote(store):
    ours, theirs = SharedDevices(store), SharedDevices(store)
    first, step = ours.current(), partial(lease, store)
    step(ours, 0, LAPTOP, committed=True)
    assert ours.current() is first
    ours.keep(output := Output())
    assert not output.fields

    step(ours, 10, "10.0.1.100", committed=False)
    step(theirs, 20, "10.0.1.101", committed=True)
    assert ours.current().devices.tenures("10.0.1.101")[0].id == LAPTOP


def test_a_round_knows_the_leases_of_the_last_whether_or_not_that_was_committed(cluster):
    cluster.call("init", "--partitions", 1)
    store, mac = cluster.store, o.mac_of(LAPTOP)
    ours, theirs, step = SharedDevices(store), SharedDevices(store), partial(lease, store)

    assert not theirs.current().devices.tenures(LAPTOP)
    step(ours, 0, LAPTOP, committed=False)
    step(ours, 10, "10.0.1.100", committed=True)
    step(theirs, 20, "10.0.1.101", committed=True)
    assert ours.current().devices.tenures("10.0.1.101")[0].id == LAPTOP
    assert stored_devices(store).find(mac).addresses == [LAPTOP, "10.0.1.100", "10.0.1.101"]


def test_a_lookup_from_outside_goes_to_the_worker_of_the_resolver():
    sightings = parse_messages([orjson.dumps(dns(0, "a.example", client=SERVER))]).sightings
    keys = keyed(pl.DataFrame({"entity": [f"{RESOLVER} in", f"{SERVER} out"]}))["key"]
    assert routed(sightings, ())["sighting", "key"].rows() == [
        *zip(("lookup", "answer"), keys, strict=True)
    ]
