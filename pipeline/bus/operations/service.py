"""What `rarepath run` starts: the agents of some roles, with their settings agreed and watched."""

import logging
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from redis import RedisError

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.agents.assign import AssignAgent
from pipeline.bus.agents.block_types import BlockReader
from pipeline.bus.agents.grouper import GrouperAgent
from pipeline.bus.agents.learner import LearnerAgent
from pipeline.bus.agents.score import ScoreAgent
from pipeline.bus.agents.update import UpdateAgent
from pipeline.bus.operations.process import Trimmed
from pipeline.bus.operations.worker import Worker
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.store import Store
from pipeline.bus.redis.worker_registry import Membership
from pipeline.bus.step import Agent
from pipeline.bus.topics import INPUT, ROLE_OF
from pipeline.detector.alerting import Alerter
from pipeline.detector.caveats import caveats
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.identity.peers import owners

TICK_SECONDS = 1.0
TRAINING_SECONDS = 600.0  # at the end of warm-up, perhaps with every kernel yet to be compiled
# Workers may differ in these settings. They must agree on all others that they use.
PER_WORKER = {"search_memory_mb", "table_memory_mb", "allow_list"}
USED_BY = {
    "assign": set(),
    "update": {"frozen", *DetectorSettings.model_fields},
    "score": {"publish_scores", "score", "budget", *AlertSettings.model_fields},
}

log = logging.getLogger(__name__)


def serve(
    store: Store,
    roles: Sequence[str],
    settings: DetectorSettings,
    alert_settings: AlertSettings,
    started: float,
) -> None:
    """Work until SIGTERM or SIGINT. Messages from before `started` are a backlog."""
    if alert_settings.allow_list:
        raise RarepathError(
            f"workers take the allow-list from Redis, not from {alert_settings.allow_list}: "
            "leave the setting allow_list out, and add the rules with `rarepath allow`"
        )
    owners()
    models = Models(store, settings, relations=set(roles) != {"assign"})
    trained = Models(store, relations=False).live()
    if trained:
        trained.adjusted(settings)  # refuses what would take another model
        for caveat in caveats(trained):
            log.warning("%s", caveat.removeprefix("warning: "))
    implied = (trained.settings if trained else DetectorSettings()).model_dump()
    declared = _declared(store, roles, settings, alert_settings)
    membership = Membership(store, roles, declared, implied)

    assigner = AssignAgent(store, models, started, settings.home_net)
    updater = UpdateAgent(store, models, lambda: membership.roles["score"])
    large_work = threading.Lock()
    learner = LearnerAgent(store, models, settings, Trimmed(large_work))
    grouper = GrouperAgent(store, models)
    on_blocks = partial(Agent, read=BlockReader(models))
    unhurried = partial(on_blocks, latency_sensitive=False)
    background = partial(unhurried, in_background=True, longest_step=TRAINING_SECONDS)
    agents = (
        Agent(INPUT, assigner.step, ready=assigner.ready, share=lambda: assigner.lead.share),
        on_blocks("states", updater.step, updater.new_state, merge=True, on_assignment=updater.own),
        background("samples", learner.step, learner.new_state, TICK_SECONDS),
        unhurried("trajectories", ScoreAgent(store, models).step),
        on_blocks("flagged", grouper.step, lambda _: Alerter(alert_settings), TICK_SECONDS),
    )
    own = [agent for agent in agents if ROLE_OF[agent.topic] in roles]
    worker = Worker(store, own, membership.beat, large_work)
    with _monitoring(store, worker):
        membership.join()
        try:
            worker.run()
        finally:
            with suppress(RedisError):
                membership.leave()


def _monitoring(store: Store, worker: Worker) -> AbstractContextManager[None]:
    if store.settings.metrics_port is None:
        return nullcontext()
    from pipeline.bus.operations.monitoring import monitoring  # Its HTTP server takes memory.

    return monitoring(store, worker)


def _declared(
    store: Store, roles: Sequence[str], settings: DetectorSettings, alerts: AlertSettings
) -> dict[str, Any]:
    """A flag for a role that ignores it counts too: whoever gave it expects it to hold."""
    given = settings.model_dump(include=settings.model_fields_set)
    values = dict.fromkeys(DetectorSettings.model_fields) | given | alerts.model_dump(mode="json")
    values |= store.settings.model_dump(include={"frozen", "publish_scores"})
    names = {*given, *alerts.model_fields_set, *store.settings.model_fields_set}
    names = names.union(*(USED_BY[role] for role in roles)) - PER_WORKER
    return {name: value for name, value in values.items() if name in names}
