from tests.benchmarks.bench_hsmm import durations_experiment


def test_the_hsmm_sees_odd_durations_that_an_ordinary_hmm_misses():
    results = durations_experiment(seed=0)
    assert min(aucs["HSMM entropy"] for aucs in results.values()) >= 0.95
    assert results["same mean, wider"]["HMM entropy"] < 0.6
    assert results["longer"]["HSMM duration"] >= 0.95
