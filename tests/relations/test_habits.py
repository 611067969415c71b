"""How one relation's oddity comes to be excused."""

import pytest

from pipeline.relations import Relations
from pipeline.relations.habits import PROBATION_DAYS, SLACK
from tests.relations.contacts import CLIENT, DAY, NOW, SERVER, asked, contacts, later


def odd(day, oddity=1.5, **columns):
    return contacts(at=NOW + day * DAY, oddity=oddity, suspect=True, **columns)


def excused(*frames, **whose):
    return asked(later(Relations(), *frames), **whose).excused[0]


HABIT = [odd(day) for day in range(PROBATION_DAYS)]


def test_it_takes_several_days_and_holds_for_that_relation_alone():
    assert excused(*HABIT[:-1]) == 0
    assert excused(*HABIT) == pytest.approx(SLACK * 1.5)
    for other in ({"client": "10.0.0.6"}, {"server": "192.0.2.8"}, {"port": 80}):
        assert excused(*HABIT, **other) == 0


@pytest.mark.parametrize("mildest", range(PROBATION_DAYS))
def test_it_reaches_as_far_as_its_mildest_day(mildest):
    days = (odd(day, 1.2 if day == mildest else 3.0) for day in range(PROBATION_DAYS))
    assert excused(*days) == pytest.approx(SLACK * 1.2)


def test_one_busy_day_is_one_day():
    assert excused(*(odd(hour / 24) for hour in range(19))) == 0


@pytest.mark.parametrize("apart", [1, 30, 400])
def test_a_clock_that_flips_between_two_dates_earns_nothing(apart):
    assert excused(*(odd(apart * (flip % 2) + flip / 1440) for flip in range(20))) == 0


def test_anything_hostile_starts_the_probation_again():
    broken = [*HABIT[:-1], odd(PROBATION_DAYS - 1, hostile=True)]
    again = [odd(PROBATION_DAYS + day) for day in range(PROBATION_DAYS)]
    assert excused(*broken, *again[:-1]) == 0
    assert excused(*broken, *again) > 0


def test_a_stronger_oddity_has_a_probation_of_its_own():
    stronger = [odd(PROBATION_DAYS + day, 4.0) for day in range(PROBATION_DAYS)]
    assert excused(*HABIT, *stronger[:-1]) == pytest.approx(SLACK * 1.5)
    assert excused(*HABIT, *stronger) == pytest.approx(SLACK * 4.0)


def test_a_habit_can_be_undone():
    elsewhere = [odd(day, server="192.0.2.8") for day in range(PROBATION_DAYS)]
    relations = later(Relations(), *HABIT, *elsewhere)
    one, both = relations.without_habits(CLIENT, SERVER), relations.without_habits(CLIENT)
    assert asked(one).excused[0] == 0 < asked(one, server="192.0.2.8").excused[0]
    assert both.table["excused"].max() == 0


def test_undoing_one_habit_leaves_that_with_an_address_which_has_since_got_a_name():
    elsewhere = [odd(day, server="192.0.2.8") for day in range(PROBATION_DAYS)]
    named = contacts(at=NOW + 3 * DAY, server="example.com", address="192.0.2.8")
    relations = later(Relations(), *HABIT, *elsewhere, named).without_habits(CLIENT, SERVER)
    assert asked(relations).excused[0] == 0 < asked(relations, server="192.0.2.8").excused[0]
