"""Refusing an option that is given twice, of which the parser would silently keep the last."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption


class StrictGroup(TyperGroup):
    """A group of verbs that checks the options of whichever verb is called."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, verb, rest = super().resolve_command(ctx, args)
        if verb is not None:
            # A trial run, which leaves every other mistake to the real one.
            trial = typer.Context(verb, ctx, name, resilient_parsing=True)
            _, _, given = verb.make_parser(trial).parse_args(list(rest))
            for option, times in Counter(given).items():
                if times > 1 and isinstance(option, TyperOption) and _takes_one_value(option):
                    spelled = " or ".join((*option.opts, *option.secondary_opts))
                    trial.fail(f"Give {spelled} only once: it takes one value.")
        return name, verb, rest


def _takes_one_value(option: TyperOption) -> bool:
    """A plain flag means the same however often it is given, but --all and --new contradict."""
    return not option.multiple and (not option.is_flag or bool(option.secondary_opts))
