"""`rarepath paths`: the most and the least probable path between two states."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.markov import Chain


def command(
    source: Annotated[str, typer.Option(help="The first state.")],
    target: Annotated[str, typer.Option(help="The last state.")],
    hops: Annotated[int, typer.Option(min=0, help="The exact number of transitions.")],
    counts: Annotated[
        Path | None, typer.Option(help="A CSV file with the columns from, to and count.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A model from `rarepath train`.")] = None,
    algorithm: Annotated[
        Literal["dp", "bfs", "ucs", "astar"], typer.Option(help="All find equally good paths.")
    ] = "dp",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find the most and the least probable path between two states of a Markov chain."""
    chain, names = _load(counts, model)
    start, goal = _state(source, names), _state(target, names)
    found = {
        "most_probable": chain.most_probable(start, goal, hops, algorithm),
        "least_probable": chain.least_probable(start, goal, hops, algorithm),
    }
    if as_json:
        paths = {
            kind: path and path._asdict() | {"states": [names[state] for state in path.states]}
            for kind, path in found.items()
        }
        print(json.dumps(paths))
        return
    for kind, path in found.items():
        title = kind.replace("_", " ")
        if path is None:
            print(f"{title}: no path of exactly {hops} hops")
            continue
        probability = math.exp(path.log_probability)
        shown = f"{probability:.6g}" if probability > 1e-300 else "below 1e-300"
        print(f"{title}: {shown} (log {path.log_probability:.6f})")
        print("  " + " -> ".join(_printable(str(names[state])) for state in path.states))


def _load(counts: Path | None, model: Path | None) -> tuple["Chain", dict[int, str | int]]:
    """The chain, and what the user calls each of its states."""
    if counts and not model:
        from pipeline.markov import Chain
        from pipeline.markov.edge_list import read_edge_list

        edges = read_edge_list(counts)
        if pairs := edges.look_alikes():
            some = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:3])
            typer.echo(
                f"{counts}: names that look alike are separate states, such as {some}", err=True
            )
        return Chain(edges.counts), dict(enumerate(edges.names))
    if model and not counts:
        from pipeline.detector.model_file import load_model

        chain = load_model(model).chain
        return chain, {state: state for state in chain.states.tolist()}
    raise RarepathError("give either --counts EDGES.csv or --model M")


def _state(wanted: str, names: dict[int, str | int]) -> int:
    for state, name in names.items():
        if str(name) == wanted.strip():
            return state
    some = ", ".join(map(repr, list(names.values())[:8]))
    raise RarepathError(f"no state {wanted!r}; the chain's {len(names):,} states begin {some}")


def _printable(name: str) -> str:
    """Keep a name's control characters away from the terminal."""
    return name if name.isprintable() else repr(name)
