"""What a model cannot judge, in words, so that its silence is not taken for a clean result."""

from pipeline.detector.model.version import Model
from pipeline.words import span

NEEDS_RELATIONS = "new peers, new services, lateral hops and outages"


def caveats(model: Model) -> list[str]:
    found = []
    if model.record_kind.has_hosts and not model.knows_relations:
        left = span(max(model.relations.baseline_until - model.age, 60))
        found.append(
            f"warning: the model must learn from {left} more of traffic to know who talks to "
            f"whom. Until then it cannot judge {NEEDS_RELATIONS}."
        )
    if model.record_kind.has_hosts and model.relations.unsettled:
        found.append(
            "warning: an earlier release made this model, and did not measure how much data moves "
            f"inside the network. Until it has learned from {span(model.relations.unsettled)} more "
            "of traffic, or is trained again, only very large transfers give a collection alert."
        )
    if model.stale_states:
        found.append(
            "warning: train this model again. Release 0.1.0 made it from one-way flows, and took "
            "replies for connections. So it gives no alert of the kinds novel, streak or order, "
            "and more false ones of the other kinds."
        )
    return found
