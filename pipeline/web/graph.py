"""The chain as a drawing: its busiest states on a ring, and their likelier transitions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.markov import Chain

STATES = 24
MIN_PROBABILITY = 0.1
CENTRE_X, ROW, MARGIN = 530, 38, 30
INNER, BULGE = 110, 180  # half the ring's width at its ends, and how much more in the middle


class Edge(NamedTuple):
    path: str  # SVG
    probability: float
    target: str


class Node(NamedTuple):
    x: float
    y: float
    radius: float
    right: bool  # It lies to the right of the centre.
    traffic: str
    share: float  # of all transitions
    stay: float  # the probability of its self-loop
    edges: list[Edge]


class Graph(NamedTuple):
    nodes: list[Node]
    height: float
    states: int  # in the whole chain


def draw(chain: Chain, describe: Callable[[int], str]) -> Graph:
    busiest = chain.states[np.argsort(-chain.in_count(chain.states), kind="stable")[:STATES]]
    names = {state: describe(state) for state in busiest.tolist()}
    states = sorted(names, key=lambda state: names[state])
    rows = math.ceil(len(states) / 2)
    height = 2 * MARGIN + ROW * max(rows - 1, 0)
    shares = dict(zip(states, chain.node_rarity(states).tolist(), strict=True))
    radii = {state: 4 + 18 * math.sqrt(share) for state, share in shares.items()}
    points = {}
    for place, state in enumerate(states):
        side, row = divmod(place, rows)
        reach = INNER + BULGE * math.sin(math.pi * (row + 0.5) / rows)
        points[state] = complex(CENTRE_X + (reach if side else -reach), MARGIN + ROW * row)

    nodes = []
    for state, point in points.items():
        counts = chain.edge_count([state] * len(states), states)
        onward = dict(zip(states, counts / (chain.out_count([state])[0] or 1), strict=True))
        stay, middle = onward.pop(state), complex(CENTRE_X, height / 2)
        edges = [
            Edge(_curve(point, points[target], middle, radii[target]), probability, names[target])
            for target, probability in onward.items()
            if probability >= MIN_PROBABILITY
        ]
        x, y = point.real, point.imag
        nodes.append(
            Node(x, y, radii[state], x > CENTRE_X, names[state], shares[state], stay, edges)
        )
    return Graph(nodes, height, len(chain.states))


def _curve(start: complex, end: complex, middle: complex, clearance: float) -> str:
    """Bent towards the middle, and to one side so that the way back takes another line."""
    bend = 0.25 * (start + end) + 0.5 * middle + 0.08j * (end - start)
    tip = end + (bend - end) / (abs(bend - end) or 1) * (clearance + 7)
    return "M{} Q{} {}".format(*(f"{p.real:.1f},{p.imag:.1f}" for p in (start, bend, tip)))
