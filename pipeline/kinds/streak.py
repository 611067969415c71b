"""A host repeats one kind of connection for unusually long."""

from pipeline.kinds.kind import Kind

KIND = Kind(
    "streak",
    meaning="A host repeated one kind of connection for unusually long.",
    harmless="A stuck client does this, and a new scheduled job.",
    check="Alone this is weak. Look for other alerts on the same host.",
    sentence=lambda activity: (
        f"{activity.connections}, in an unusually long streak of the same traffic"
    ),
    detail=0,
)
