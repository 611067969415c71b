"""An alert's message: the sentence of its main activity, then those of other notable ones."""

from pipeline.alerts.run import Run
from pipeline.signals.activity import named
from pipeline.signals.registry import KINDS
from pipeline.words import counted


def message(run: Run) -> str:
    main, *others = run.ranked
    if not run.model.has_hosts:
        ports = named(main.ports, main.records, "service")
        return f"{counted(main.records, 'connection')} on {ports}, {KINDS[main.kind].remark}."
    also = [
        f"It also {kind.sentence(other)}."
        for other in others
        if (kind := KINDS[other.kind]).specific and other.records >= kind.notable_from
    ]
    return " ".join([f"{main.host} {KINDS[main.kind].sentence(main)}.", *also])
