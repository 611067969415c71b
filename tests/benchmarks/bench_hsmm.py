"""The HSMM beside hmmlearn's ordinary HMM: speed, and anomalies that lie only in durations."""

import time

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from sklearn.metrics import roc_auc_score

from pipeline.hsmm import Hsmm, advance, log_likelihood, running_entropy, sample, surprises, train

STATES = 3  # in the durations experiment
SEQUENCES, LENGTH = 300, 100
NORMAL_DURATIONS = {4: 0.25, 5: 0.5, 6: 0.25}
ODD_DURATIONS = {
    "same mean, wider": {2: 0.25, 3: 0.25, 7: 0.25, 8: 0.25},
    "same mean, geometric": {d: 0.2 * 0.8 ** (d - 1) for d in range(1, 60)},
    "longer": {7: 0.25, 8: 0.5, 9: 0.25},
    "shorter": {2: 0.25, 3: 0.5, 4: 0.25},
}


def timed(durations, count, rng):
    """Sequences from three states in random order. 10% of the symbols are noise."""
    stays = np.cumsum(rng.integers(1, STATES, (count, LENGTH)), axis=1) % STATES
    weights = np.array(list(durations.values()))
    lengths = rng.choice(list(durations), stays.shape, p=weights / weights.sum())
    states = np.array([np.repeat(*pair)[:LENGTH] for pair in zip(stays, lengths, strict=True)])
    symbols = 2 * states + rng.integers(0, 2, states.shape)
    noise = rng.integers(0, 2 * STATES, states.shape)
    return np.where(rng.random(states.shape) < 0.1, noise, symbols)


def durations_experiment(seed):
    """{kind of anomaly: {detector: AUC}}, each detector trained on normal sequences alone."""
    rng = np.random.default_rng(seed)
    learned = timed(NORMAL_DURATIONS, SEQUENCES, rng)
    hsmm = train(list(learned), 2 * STATES, states=STATES, seed=seed).model
    # Baum-Welch starts from the true states, so a poor optimum cannot explain the HMM's result.
    hmm = CategoricalHMM(STATES, n_iter=20, init_params="", implementation="scaling")
    hmm.startprob_ = np.full(STATES, 1 / STATES)
    hmm.transmat_ = 0.7 * np.eye(STATES) + 0.1
    hmm.emissionprob_ = 0.45 * np.eye(STATES).repeat(2, axis=1) + 0.1 / (2 * STATES)
    hmm.fit(learned.reshape(-1, 1), [LENGTH] * SEQUENCES)
    usual = np.mean([hmm.score(sequence[:, None]) for sequence in learned])
    detectors = {
        "HSMM entropy": lambda sequence: running_entropy(surprises(hsmm, sequence)[0])[-1],
        "HSMM duration": lambda sequence: surprises(hsmm, sequence)[1].max(),
        "HMM entropy": lambda sequence: -hmm.score(sequence[:, None]),
        "HMM two-sided": lambda sequence: abs(hmm.score(sequence[:, None]) - usual),
    }
    normal = timed(NORMAL_DURATIONS, SEQUENCES, rng)
    is_odd = np.repeat([False, True], SEQUENCES)
    results = {}
    for kind, durations in ODD_DURATIONS.items():
        mixed = np.vstack([normal, timed(durations, SEQUENCES, rng)])
        results[kind] = {
            name: roc_auc_score(is_odd, list(map(score, mixed)))
            for name, score in detectors.items()
        }
    return results


def cpu_seconds(work):
    """The best of three, so that compiling is left out."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def fit_hmm(symbols):
    hmm = CategoricalHMM(
        6,
        emissionprob_prior=1.01,
        n_features=201,
        n_iter=15,
        random_state=0,
        implementation="scaling",
    )
    return hmm.fit(symbols[:, None])


def print_speed():
    rng = np.random.default_rng(0)
    source = Hsmm(
        initial=np.full(6, 1 / 6),
        transition=(1 - np.eye(6)) / 5,
        hazard=rng.uniform(0.05, 0.5, (6, 8)),
        emission=rng.dirichlet(np.full(201, 0.05), 6),
    )
    symbols, _ = sample(source, 1_000_000, rng)
    first = symbols[:50_000]
    model = train([first], 200).model
    slots, fresh = rng.integers(0, 10_000, len(symbols)), np.zeros(len(symbols), bool)
    filters = np.zeros((10_000, model.filter_size), np.float32)
    hmm = fit_hmm(first)

    print("6 states, durations explicit to 8, 200 symbols; CPU time")
    for name, work in {
        "segmental K-means": lambda: train([first], 200),
        "hmmlearn Baum-Welch": lambda: fit_hmm(first),
    }.items():
        print(f"  {name:32}{cpu_seconds(work):12.3f} s for 50,000 symbols")
    for name, work in {
        "filter, 10,000 entities": lambda: advance(model, filters, slots, symbols, fresh),
        "likelihood, one sequence": lambda: log_likelihood(model, symbols),
        "hmmlearn HMM, one sequence": lambda: hmm.score(symbols[:, None]),
    }.items():
        print(f"  {name:32}{len(symbols) / cpu_seconds(work):12,.0f} symbols/s")


def print_durations():
    runs = [durations_experiment(seed) for seed in range(5)]
    print("AUC where only the durations differ: mean (lowest) of 5 seeds")
    for kind, detectors in runs[0].items():
        print(f"  {kind}")
        for name in detectors:
            aucs = [run[kind][name] for run in runs]
            print(f"    {name:16}{np.mean(aucs):.3f} ({min(aucs):.3f})")


if __name__ == "__main__":
    print_speed()
    print_durations()
