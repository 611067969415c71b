"""Many hosts begin the same harmless-looking thing."""

from pipeline.kinds.kind import Kind

KIND = Kind(
    "change",
    meaning="Many hosts began the same thing with a well-known peer or an inside one.",
    harmless="A new application, server or proxy does this.",
    check="Ask whether something was rolled out. If not, begin with the host that came first.",
    detail=0,
)
