"""The topics, by their short names, and who reads them.

A topic that is added here joins an existing namespace when its first worker starts.
"""

from pipeline.bus.settings import BusSettings

INPUT = "connections"
# One agent reads each of these, in the consumer group of its role. All but the input hold blocks.
ROLE_OF = {
    INPUT: "assign",
    "samples": "update",
    "states": "update",
    "trajectories": "score",
    "flagged": "score",
}
ROLES = tuple(dict.fromkeys(ROLE_OF.values()))
HISTORY = "history"  # blocks in one partition, which `rarepath history` reads with no group
PUBLIC = ("alerts", "rejected", "scores")
# A block's type is named after its topic, apart from these.
TOPIC_OF = {"warm_up": "samples", "suspects": "trajectories", "findings": HISTORY}
# One partition has one reader, which is how Kafka elects the learner and the grouper.
SINGLE = ("samples", "flagged")


def topic_name(settings: BusSettings, topic: str) -> str:
    if topic == INPUT and settings.input_topic:
        return settings.input_topic
    return f"{settings.namespace}.{topic}"


def group_name(settings: BusSettings, role: str) -> str:
    return f"{settings.namespace}.{role}"
