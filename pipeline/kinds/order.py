"""A host uses ordinary services in an improbable order."""

from pipeline.kinds.kind import Kind

KIND = Kind(
    "order",
    meaning="A host kept using ordinary services in an order that nobody else does.",
    harmless="A script does this.",
    check="Alone this is weak. Look for other alerts on the same host.",
    sentence=lambda activity: (
        f"{activity.connections}, in an order that is improbable on this network"
    ),
    detail=0,
)
