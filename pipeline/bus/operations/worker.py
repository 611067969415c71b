"""A worker: agents of any roles in one process, until a signal or an error stops it."""

import asyncio
import gc
import logging
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from redis import RedisError

from pipeline.bus.delivery import blocks
from pipeline.bus.delivery.runner import BlockRunner, InputRunner
from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.faust_adapter import RoleApp
from pipeline.bus.kafka.metadata import message_limits
from pipeline.bus.operations.namespace import upgrade
from pipeline.bus.outage import Outage
from pipeline.bus.redis.connection import can_pass, failure
from pipeline.bus.redis.store import Store
from pipeline.bus.step import ANY_TIME, Agent, LargeWork
from pipeline.bus.topics import HISTORY, INPUT, PUBLIC, ROLE_OF, topic_name
from pipeline.errors import RarepathError

WATCH_SECONDS = 1.0
STUCK_SECONDS = 60.0
STOP_SECONDS = 8.0
SWITCH_SECONDS = 0.001  # a step waits this long for the GIL, hundreds of times, beside the learner
# Where several roles share a process, their rounds have this share of the usual size.
SHARED_ROUND = 0.45

log = logging.getLogger(__name__)


class Worker:
    """`beat` is given its problems every second, in a thread."""

    def __init__(
        self,
        store: Store,
        agents: Sequence[Agent],
        beat: Callable[[list[str]], None] = lambda _: None,
        large_work: LargeWork = ANY_TIME,
    ) -> None:
        self._large_work = large_work
        self._store, self._agents, self._beat = store, agents, beat
        self._running: set[str] = set()  # the roles that have joined their groups
        self._limit = blocks.MESSAGE_LIMIT  # bytes of a message
        self._apps: list[RoleApp] = []
        self._outages: list[Outage] = []
        # Steps that ran side by side would fight for the GIL, and add up their peaks of memory.
        self._steps = ThreadPoolExecutor(1)
        self._stopping = asyncio.Event()
        self._error: BaseException | None = None

    def run(self) -> None:
        """Return after SIGTERM or SIGINT. Raises RarepathError if work cannot go on."""
        with kafka_client(self._store.settings) as admin:
            upgrade(admin, self._store)
            written = [*self._store.layout.partitions, *PUBLIC]
            if self._store.settings.publish_history:
                written.append(HISTORY)
            limits = message_limits(admin, (topic_name(self._store.settings, t) for t in written))
        self._limit = min(self._limit, min(limits.values()) - blocks.FRAMING)
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.collect()
        gc.freeze()  # A full collection would hold up a round.
        asyncio.run(self._serve())
        if isinstance(self._error, RarepathError):
            raise self._error
        if self._error:
            log.error("the worker failed", exc_info=self._error)
            raise RarepathError(f"the worker failed with {self._error!r}: start it again")

    def problems(self) -> list[str]:
        """Why the worker is not healthy now, if it is not. Any thread may ask."""
        found = [outage.problem for outage in self._outages if outage.problem]
        allowed = {topic_name(self._store.settings, a.topic): a.longest_step for a in self._agents}
        for app in self._apps:
            for topic, feed in app.feeds.items():
                if (silent := time.monotonic() - feed.handled_at) > allowed[topic]:
                    found.append(f"the agent on {topic} has not moved for {silent:.0f} s")
        return found

    def is_running(self) -> bool:
        """Whether every role has joined its consumer group."""
        return self._running == {ROLE_OF[agent.topic] for agent in self._agents}

    async def _serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        roles = dict.fromkeys(ROLE_OF[agent.topic] for agent in self._agents)
        self._apps = [self._build(role) for role in roles]
        tasks = [
            asyncio.create_task(work)
            for app in self._apps
            for work in (app.start(), self._watch(app))
        ]
        tasks.append(asyncio.create_task(self._keep_beating()))
        for task in tasks:
            task.add_done_callback(self._notice)
        await self._stopping.wait()
        # Calls to a consumer's thread may now be abandoned. Saying so would bury the real error.
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
        for app in self._apps:
            app.halted = True
        await asyncio.gather(*map(self._stop, self._apps))

    def _build(self, role: str) -> RoleApp:
        app = RoleApp(self._store.settings, role, self._fail, self._limit)
        share = 1.0 if all(ROLE_OF[agent.topic] == role for agent in self._agents) else SHARED_ROUND
        for agent in self._agents:
            if ROLE_OF[agent.topic] == role:
                steps = None if agent.in_background else self._steps
                kind = InputRunner if agent.topic == INPUT else BlockRunner
                runner = kind(agent, self._store, app, steps, share, self._large_work)
                app.add_reader(runner)
                self._outages += (runner.committer.redis_outage, runner.committer.kafka_outage)
        return app

    async def _keep_beating(self) -> None:
        while not self._stopping.is_set():
            try:
                await asyncio.to_thread(self._beat, self.problems())
            except RedisError as error:  # The agents themselves report an error that can pass.
                if not can_pass(error):
                    raise failure(self._store.settings, error) from None
            await asyncio.sleep(WATCH_SECONDS)

    async def _watch(self, app: RoleApp) -> None:
        """Keep the group's offsets fresh, and notice an absent broker or an endless rebalance."""
        outage = Outage(app.role, f"Kafka at {self._store.settings.kafka}")
        self._outages.append(outage)
        settled = time.monotonic()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            if app.halted:
                return
            joined = app.rebalancing_count > 0 and not app.rebalancing
            if not joined:
                await app.check_joining()
            elif app.role not in self._running:
                self._running.add(app.role)
                log.info("%s is running", app.role)
            if app.role in self._running and (problem := await app.kafka_problem()):
                outage.begin(problem)
                settled = time.monotonic()
                continue
            outage.end()
            if joined:
                settled = time.monotonic()
                await app.commit_offsets()
            elif time.monotonic() - settled > STUCK_SECONDS:
                cause = f" ({app.last_error})" if app.last_error else ""
                raise RarepathError(
                    f"{app.role} could not join its consumer group {app.conf.id} in "
                    f"{STUCK_SECONDS:.0f} s{cause}. Check the brokers, and start it again"
                )

    async def _stop(self, app: RoleApp) -> None:
        await app.finish_rounds(STOP_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(app.stop(), STOP_SECONDS)

    def _notice(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._stopping.is_set():
            self._error = error
            self._stopping.set()
