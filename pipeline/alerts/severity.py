"""The levels of an alert, from the lowest to the highest."""

from typing import Literal, get_args

Level = Literal["low", "medium", "high"]
LEVELS: tuple[Level, ...] = get_args(Level)
