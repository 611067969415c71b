"""The `rarepath` command, with faults built in.

python -m tests.bus.faulty run ... [--die POINT [--on TOPIC]] [--set MODULE.NAME=NUMBER]...
"""

import argparse
import os
import signal
import sys
import time
from contextvars import ContextVar
from pkgutil import resolve_name

from pipeline.bus.operations import process
from pipeline.cli.main import main

POINTS = ("stepped", "committed", "half-sent", "sent", "cleared")


def die_at(point, topic):
    """End this process, or with "pause" stop it, at one point of a commit that matters.

    That is one of `topic`'s agent, with messages to send or a new version of the model.
    """
    from pipeline.bus.delivery.commit import Committer

    stored, deliver = Committer.stored, Committer._deliver
    armed = ContextVar("armed", default=False)  # each agent has a context of its own

    def reach(*here):
        nonlocal point
        if armed.get() and point in here:
            pausing, point = point == "pause", None
            print("pausing" if pausing else "dying", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGSTOP if pausing else signal.SIGKILL)

    async def storing(self, call, *arguments):
        if call == self._store.redis.delete:
            reach("sent")
            await stored(self, call, *arguments)
            return reach("cleared")
        if call != self._store.commit or topic not in (None, self.topic):
            return await stored(self, call, *arguments)
        keys = {write.key.partition(":")[0] for write in arguments[1]}
        armed.set(bool(keys & {"outbox", "catalogue"}))
        reach("stepped", "pause")
        await stored(self, call, *arguments)
        reach("committed", *(() if "outbox" in keys else POINTS))
        return None

    async def delivering(self, batch):
        if armed.get() and point == "half-sent":
            await deliver(self, batch[:1])
            reach("half-sent")
        await deliver(self, batch)

    Committer.stored, Committer._deliver = storing, delivering


def hang():
    """Let every step take for ever, and call a worker stuck after two seconds."""
    from pipeline.bus.operations import service
    from pipeline.bus.step import Agent

    def stuck(topic, *_, **__):
        return Agent(topic, lambda *_: time.sleep(3600), longest_step=2)

    service.Agent = stuck


def idle():
    """Hold partitions, and read none."""
    from pipeline.bus.delivery.runner import Runner

    async def nothing(*_):
        pass

    Runner.handle = nothing


def tampered(arguments):
    """Act on this module's options, and return the other arguments."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--die", choices=(*POINTS, "pause", "hang", "idle"))
    parser.add_argument("--on")
    parser.add_argument("--set", action="append", default=[])
    options, others = parser.parse_known_args(arguments)
    every = ("assign", "update", "score")
    process.tune_process([role for role in every if {role, f"--role={role}"} & {*others}] or every)
    process.tune_process = lambda roles: None  # or `run` would start a second trimming thread
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as `main` would, but these options import numpy
    for change in options.set:
        name, value = change.split("=")
        module, _, constant = name.rpartition(".")
        module = resolve_name(f"pipeline.bus.{module}")
        setattr(module, constant, type(getattr(module, constant))(value))
    if options.die == "hang":
        hang()
    elif options.die == "idle":
        idle()
    elif options.die:
        die_at(options.die, options.on)
    return others


if __name__ == "__main__":
    sys.argv[1:] = tampered(sys.argv[1:])
    main()
