"""An alert's message: the sentence of its main activity, then those of other notable ones."""

from pipeline.alerts.run import Run
from pipeline.signals.activity import Activity, named
from pipeline.signals.registry import KINDS
from pipeline.words import counted


def notable(run: Run) -> list[Activity]:
    """The activities that the message tells of, the main one first."""
    main, *others = run.ranked
    specific = (each for each in others if KINDS[each.kind].specific)
    return [main, *(each for each in specific if each.records >= KINDS[each.kind].notable_from)]


def message(run: Run) -> str:
    main, *others = notable(run)
    if not run.model.has_hosts:
        ports = named(main.ports, main.records, "service")
        return f"{counted(main.records, 'connection')} on {ports}, {KINDS[main.kind].remark}."
    also = [f"It also {KINDS[other.kind].sentence(other)}." for other in others]
    return " ".join([f"{main.host} {KINDS[main.kind].sentence(main)}.", *also])
