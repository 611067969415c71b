import numpy as np
import pytest

from pipeline.states.pcstream import Parameters, PcStream


def at(*places):
    return np.float32([[place, 0] for place in places])


def stream(places, sources=None, quorum=1, step=1, **parameters):
    pcstream = PcStream.empty(Parameters(t_min=3, **parameters), width=2)
    sources = np.uint64(sources or [0] * len(places))
    for start in range(0, len(places), step):
        pcstream.learn(at(*places[start : start + step]), sources[start : start + step], quorum)
    return pcstream


def memories(pcstream):
    return {state: context.memory[:, 0].tolist() for state, context in pcstream.members.items()}


@pytest.mark.parametrize("drift", ["adjacent", "similar"])
def test_t_min_drifters_found_a_context(drift):
    pcstream = stream([0, 0, 0, 0, 50, 50, 50, 90, 90], drift=drift)
    assert memories(pcstream) == {0: [0, 0, 0, 0], 1: [50, 50, 50]}
    assert pcstream.drifters[:, 0].tolist() == [90, 90]


def test_published_rule_empties_the_buffer_into_the_context_that_fits():
    pcstream = stream([0, 0, 0, 50, 50, 0], drift="adjacent")
    assert memories(pcstream) == {0: [0, 0, 0, 50, 50, 0]}
    assert not len(pcstream.drifters)


@pytest.mark.parametrize("step", [1, 4, 100])
def test_published_rule_measures_each_record_against_the_contexts_founded_before_it(step):
    pcstream = stream([0] * 9 + [50] * 7 + [0, 90], drift="adjacent", step=step)
    assert memories(pcstream) == {0: [0] * 10, 1: [50] * 7}
    assert pcstream.drifters[:, 0].tolist() == [90]


def test_similar_drifters_need_not_be_adjacent():
    pcstream = stream([0, 0, 0, 50, 90, 0, 50, 0, 130, 50])
    assert memories(pcstream) == {0: [0] * 5, 1: [50] * 3}
    assert pcstream.drifters[:, 0].tolist() == [90, 130]


def test_one_mini_batch_founds_a_context_for_each_crowd():
    pcstream = stream([0, 50] * 5, step=10)
    assert sorted(memories(pcstream).values()) == [[0] * 5, [50] * 5]


@pytest.mark.parametrize("drift", ["adjacent", "similar"])
def test_a_context_takes_a_quorum_of_sources(drift):
    assert not stream([7] * 30, [1, 2] * 15, quorum=3, drift=drift).members
    assert stream([7] * 3, [1, 2, 3], quorum=3, drift=drift).members


def test_memory_keeps_the_last_m_and_the_context_follows_it():
    pcstream = stream([0] * 10 + [1] * 10, memory=10)
    pcstream.finish()
    assert memories(pcstream) == {0: [1] * 10}
    assert pcstream.contexts.means[0, 0] == 1


def test_the_oldest_context_merges_into_its_nearest_and_ids_are_not_reused():
    pcstream = stream([0] * 3 + [90] * 3 + [20] * 3, max_contexts=2)
    assert memories(pcstream) == {1: [90] * 3, 2: [0, 20] * 3}
    assert pcstream.merged == {0: 2}

    for _ in range(3):
        pcstream.learn(at(90, 500), np.uint64([0, 0]))
    assert sorted(pcstream.members) == [1, 3]
    assert pcstream.merged == {0: 1, 2: 1}


def test_too_few_records_still_make_one_context():
    pcstream = stream([0, 50])
    pcstream.finish()
    assert memories(pcstream) == {0: [0, 50]}
