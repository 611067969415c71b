"""The command in the test's own process, which saves a second or two of imports each time."""

from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.errors import RarepathError


def attempt(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    if done.exception and not isinstance(done.exception, RarepathError | SystemExit):
        raise done.exception
    return done


def call(*arguments):
    done = attempt(*arguments)
    assert done.exit_code == 0, (done.exception, done.stderr)
    return done


def refusal(*arguments):
    """What the user is told."""
    done = attempt(*arguments)
    assert isinstance(done.exception, RarepathError), done.output
    return str(done.exception)
