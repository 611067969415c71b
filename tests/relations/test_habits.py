"""A habit is a relation that was flagged, and has gone on unflagged for over a day since."""

import pytest

from pipeline.relations.habits import habits, without_habits
from tests.relations.contacts import CLIENT, DAY, NOW, SERVER, asked, baseline, contacts, later

OTHER = "192.0.2.8"


def after(*days, **columns):
    """Each day is its number, and whether the relation was flagged on it."""
    times = ((NOW + day * DAY, flagged) for day, flagged in days)
    return [contacts(at=at, flagged=at if flagged else None, **columns) for at, flagged in times]


def remembering(*frames):
    return later(baseline(contacts(server="192.0.2.99")), *frames)


def peers(relations, host=None):
    return [habit["peer"] for habit in habits(relations, host)]


HABIT = (0, True), (1, True), (3, False)


@pytest.mark.parametrize(
    "days",
    [[(0, False), (3, False)], [(0, True)], [(0, True), (0.9, False)], [*HABIT, (4, True)]],
    ids=["never flagged", "it stopped", "less than a day", "flagged again"],
)
def test_what_is_no_habit(days):
    assert peers(remembering(*after(*days))) == []


def test_a_habit_is_listed_under_its_host_with_its_last_flag():
    relations = remembering(*after(*HABIT))
    (habit,) = habits(relations)
    assert (habit["host"], habit["peer"], habit["port"]) == (CLIENT, SERVER, "tcp/443")
    assert habit["state"].startswith("last flagged at 2026-01-06")
    assert peers(relations, CLIENT) == [SERVER]
    assert peers(relations, "10.0.0.6") == []


def test_the_host_of_an_inbound_habit_is_its_server():
    inbound = after(*HABIT, client=SERVER, server=CLIENT, direction="inbound")
    assert peers(remembering(*inbound), CLIENT) == [SERVER]


def test_a_habit_that_is_undone_is_wholly_new_again():
    relations = remembering(*after(*HABIT), *after(*HABIT, server=OTHER))
    one, both = without_habits(relations, CLIENT, SERVER), without_habits(relations, CLIENT)
    assert (peers(one), peers(both)) == ([OTHER], [])
    then, now = (asked(each, at=NOW + 9 * DAY).pair_newness[0] for each in (relations, one))
    assert then < 0.5 < now == 1
    assert both.table["server"].to_list() == ["192.0.2.99"]


def test_a_habit_with_a_name_is_listed_once_and_not_under_its_address_too():
    named = after(*HABIT, server="example.com", address=SERVER)
    assert peers(remembering(*named)) == ["example.com"]


def test_undoing_a_habit_with_a_name_leaves_its_address_no_standing():
    named = after(*HABIT, server="example.com", address=SERVER)
    relations = without_habits(remembering(*named), CLIENT, "example.com")
    name = {"server_name": "example.com", "domain": "example.com"}
    assert asked(relations, at=NOW + 5 * DAY, **name).pair_newness[0] == 1
