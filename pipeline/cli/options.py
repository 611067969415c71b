"""The flags that several verbs share. None means that a flag was not given."""

from typing import Annotated

import typer

RESEARCH = "Research"  # the panel of --help for options that only the papers' experiments need

HomeNet = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NETWORK",
        help="A network of yours; repeat it for more. By default: the private ranges, and what "
        "the sensor marks as local.",
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NETWORK@FROM..TO",
        help="Keep a network, a period (UTC unless it has an offset) or both out of training.",
    ),
]
Hops = Annotated[
    int | None,
    typer.Option(help="The length k of a trajectory. Default: 10.", rich_help_panel=RESEARCH),
]
Budget = Annotated[
    float | None,
    typer.Option(
        help="The false alerts a day that you accept, for the whole network. Default: 10."
    ),
]
SelectedScore = Annotated[
    str | None,
    typer.Option(
        "--score",
        metavar="SCORE",
        help="Alert on one of the papers' scores in place of the default: distance, dwell, "
        "trajectory, metric1, metric2, metric3, metric3_gamma, entropy or duration.",
        rich_help_panel=RESEARCH,
    ),
]
Withhold = Annotated[
    bool | None,
    typer.Option(
        "--withhold/--no-withhold",
        help="Keep suspect records out of learning (the default), or learn all, as the paper does.",
        rich_help_panel=RESEARCH,
    ),
]
Refresh = Annotated[
    int | None,
    typer.Option(
        help="Records between versions of the model; 1 is the paper's. Default: 20,000.",
        rich_help_panel=RESEARCH,
    ),
]
MetricsPort = Annotated[
    int | None, typer.Option(help="Serve /metrics, /healthz and /readyz, on loopback.")
]
LogJson = Annotated[bool, typer.Option("--log-json", help="Log JSON lines.")]
Frozen = Annotated[bool, typer.Option("--frozen", help="Turn all learning off.")]
