"""Attacks that travel in DNS lookups."""

import string

import numpy as np

from pipeline.durations import MINUTE
from pipeline.records.simulator.scene import Frames, Scene
from pipeline.records.simulator.techniques.technique import Run

HEX, BASE_32 = "0123456789abcdef", string.ascii_lowercase + "234567"
LONGEST_LABEL = 63
REGISTERED_SHARE = 0.01  # of generated domains; the others do not exist


def tunnel(domains: int) -> Run:
    """Data travels out in the names, and back in the answers.

    With no domain, as dnscat2 can work, the lookups go straight to the attacker's server.
    """

    def run(scene: Scene) -> Frames:
        owned = [scene.new_domain() for _ in range(domains)]
        alphabet, length = scene.pick((HEX, BASE_32)), round(scene.between(24, 180))
        in_text = scene.rng.random() < 0.5
        for times in scene.beats(scene.between(0.3, 8), scene.rng.uniform(0.1, 0.9)):
            count = len(times)
            names = [_in_labels(data) for data in _random_texts(scene, alphabet, length, count)]
            answers = _random_texts(scene, alphabet, 60, count) if in_text else None
            if owned:
                under = [scene.pick(owned) for _ in names]
                names = [f"{name}.{domain}" for name, domain in zip(names, under, strict=True)]
                yield scene.ask(times, names, under, answers or scene.strangers(count))
            else:
                server = scene.attacker.addresses[0]
                yield scene.ask(times, names, None, answers or scene.strangers(count), server)

    return run


def timer(scene: Scene) -> Frames:
    """An implant asks for one name on a timer, and the address in the answer is its order."""
    domain = scene.new_domain()
    name = f"{_random_texts(scene, HEX, 8, 1)[0]}.{domain}"
    for times in scene.beats(scene.between(30, 4 * MINUTE), scene.rng.uniform(0, 0.3)):
        yield scene.ask(times, [name] * len(times), domain, scene.attacker.addresses[0])


def generated_domains(scene: Scene) -> Frames:
    """Malware tries the day's list of domains, of which its owner has registered very few."""
    length, endings = round(scene.between(8, 20)), ("com", "net", "org", "info", "biz", "ru")
    endings_used = endings[: scene.rng.integers(len(endings)) + 1]
    for times in scene.beats(scene.between(1, 30), 0.5):
        labels = _random_texts(scene, string.ascii_lowercase, length, len(times))
        domains = [f"{label}.{scene.pick(endings_used)}" for label in labels]
        exists = scene.rng.random(len(times)) < REGISTERED_SHARE
        answers = [scene.attacker.addresses[0] if each else None for each in exists]
        yield scene.ask(times, domains, domains, answers)


def _random_texts(scene: Scene, alphabet: str, length: int, count: int) -> list[str]:
    letters = scene.rng.choice(np.array(list(alphabet)), (count, length))
    return list(letters.view(f"U{length}").ravel().tolist())


def _in_labels(data: str) -> str:
    return ".".join(data[at : at + LONGEST_LABEL] for at in range(0, len(data), LONGEST_LABEL))
