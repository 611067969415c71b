"""Who talks to whom. A relation is one client, one server and one port."""

from pipeline.relations.familiarity import Familiarity
from pipeline.relations.memory import Relations

__all__ = ["Familiarity", "Relations"]
