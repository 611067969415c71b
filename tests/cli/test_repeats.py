import pytest
from typer.core import TyperGroup, TyperOption
from typer.main import get_command

from pipeline.cli.main import app
from tests.cli.commands import attempt


def single_options(group, path=()):
    for name, verb in group.commands.items():
        if isinstance(verb, TyperGroup):
            yield from single_options(verb, (*path, name))
        for option in verb.params:
            if isinstance(option, TyperOption) and not option.multiple and not option.is_flag:
                yield (*path, name), option.opts


def test_no_verb_silently_keeps_the_last_of_two_values():
    command, checked = get_command(app), 0
    for path, spellings in single_options(command):
        with pytest.raises(Exception, match=f"Give {spellings[0]}.* only once"):
            command.main([*path, spellings[0], "1", spellings[-1], "2"], standalone_mode=False)
        checked += 1
    assert checked > 80


def test_contradicting_flags_are_a_mistake_in_the_command_line():
    done = attempt("alerts", "absent", "--latest", "--revisions")
    assert done.exit_code == 2 and "only once" in done.stderr
