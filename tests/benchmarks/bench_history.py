"""The history's size and cost, the time of its searches, and the cost of a million indicators."""

import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from pipeline.history.pages import host_page
from pipeline.history.reader import opened
from pipeline.history.search import search
from pipeline.history.terms import Terms
from tests.benchmarks import targets
from tests.benchmarks.bench_embedded import rarepath

REPEATS = 5
TERMS = {
    "a workstation": "10.0.1.233",
    "the resolver": "10.0.0.10",
    "a rare peer": "198.19.8.122",
    "a domain": "example.com",
    "a rare port": "tcp/22",
}
WIDE_TERMS = {"a quarter of the hosts": "10.0.2.0/24", "all HTTPS": "443"}


def indicators(count):
    """Addresses, networks, domains and defanged URLs that the simulator never uses."""
    rng = random.Random(0)
    for number in range(count):
        network = f"{rng.randrange(11, 99)}.{rng.randrange(256)}.{rng.randrange(256)}"
        name, address = f"{rng.getrandbits(44):x}", f"{network}.{rng.randrange(256)}"
        ipv6 = f"2a01:{rng.getrandbits(16):x}:{rng.getrandbits(16):x}::1"
        others = (f"{network}.0/24", ipv6, f"hxxp://{name}[.]net/a.php")
        yield ((address,) * 4 + (f"{name}.com",) * 3 + others)[number % 10] + "\n"


def cpu(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def costs(folder, model):
    log, listed, allow = folder / "week.log", folder / "list.txt", folder / "allow.json"
    rarepath("simulate", "--hosts", "1000", "--days", "7", "--seed", "1", "-o", log)
    listed.write_text("".join(indicators(1_000_000)))
    loading = rarepath("indicators", "add", listed, "--allow-list", allow)
    print(f"a million indicators are added in {loading:.1f} s")
    targets.INDICATOR_LOAD.record(loading)
    options = {
        None: (),
        targets.HISTORY_COST: ("--history", folder / "week"),
        targets.INDICATOR_COST: ("--allow-list", allow),
    }
    seconds = {target: [] for target in options}
    for _ in range(REPEATS):
        shutil.rmtree(folder / "week", ignore_errors=True)
        for target, flags in options.items():
            seconds[target].append(rarepath("detect", log, "--model", model, *flags))
    plain = seconds.pop(None)
    for target, own in seconds.items():
        print(f"{target.work}: {median(own):.1f} s against {median(plain):.1f} s")
        target.record(median(own) / median(plain))


def searches(folder, model):
    log, path = folder / "month.log", folder / "month"
    rarepath("simulate", "--hosts", "1000", "--days", "30", "-o", log)
    rarepath("detect", log, "--model", model, "--history", path)
    size = sum(file.stat().st_size for file in path.glob("*/*"))
    print(f"the history takes {size / 1e6:.0f} MB, and the log {log.stat().st_size / 1e6:.0f} MB")
    targets.HISTORY_SIZE.record(size / log.stat().st_size)
    with opened(path) as history:
        questions = {
            f"search for {name}": (search, history, Terms.parse([term]))
            for name, term in (TERMS | WIDE_TERMS).items()
        }
        questions |= {f"page of {n}": (host_page, history, TERMS[n]) for n in list(TERMS)[:2]}
        took = {name: median(cpu(*call) for _ in range(3)) for name, call in questions.items()}
    for name, seconds in took.items():
        print(f"{name}: {seconds:.2f} s")
    targets.SEARCH.record(max(took.values()))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        baseline, model = folder / "baseline.log", folder / "model"
        rarepath("simulate", "--hosts", "1000", "--days", "2", "--attacks", "none", "-o", baseline)
        rarepath("train", baseline, "--model", model)
        costs(folder, model)
        searches(folder, model)


if __name__ == "__main__":
    main()
