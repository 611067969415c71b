"""A connection is unlike anything in the training logs."""

from pipeline.kinds.kind import Kind

KIND = Kind(
    "novel",
    meaning="The port, sizes or outcome of a connection are unlike anything in the training logs.",
    harmless="New software does this, and a rare task.",
    check="Alone this is weak. Look for other alerts on the same host.",
    sentence=lambda activity: f"{activity.connections}, unlike this network's usual traffic",
    detail=0,
)
