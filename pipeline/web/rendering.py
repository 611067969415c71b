"""The templates, and the style and scripts that go with them."""

from collections.abc import Callable, Container
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from pipeline import words
from pipeline.kinds import KINDS
from pipeline.ranking.weights import TERMS
from pipeline.web import leads, wording


class ConsoleLinks:
    def lead(self, id: str) -> str:
        return f"/alerts/{quote(id, safe='')}"

    def name(self, name: str, at: float | None = None) -> str:
        """With a time, an address means the device that had it then."""
        return f"/about?name={quote(name, safe='')}{f'&at={at:.0f}' if at else ''}"


class ReportLinks(NamedTuple):
    """Only what the file has a view of is a link."""

    ids: Container[str]
    names: Container[str]

    def lead(self, id: str) -> str | None:
        return f"#{id}" if id in self.ids else None

    def name(self, name: str, at: float | None = None) -> str | None:
        return f"#host-{quote(name, safe=':')}" if name in self.names else None


def templates(
    links: ConsoleLinks | ReportLinks, device_name: Callable[[str], str | None]
) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "size": words.size,
        "span": words.span,
        "counted": words.counted,
        "number": "{:,.0f}".format,
        "percent": wording.percent,
        "readable": wording.readable,
        "sentence": wording.sentence,
        "kind_name": wording.kind_name,
        "feature": wording.feature,
        "minute": wording.minute,
        "seconds": leads.seconds,
        "split_words": leads.WORD.split,
    }
    environment.globals |= {
        "links": links,
        "device_name": device_name,
        "period": wording.period,
        "advice": KINDS.get,
        "TERMS": TERMS,
        "axis_over": leads.axis_over,
        "neighbours": leads.neighbours,
        "LEVELS": ("high", "medium", "low"),
    }
    return environment


def style() -> str:
    return static("style.css", "pictures.css")


def script(name: str) -> str:
    return static("keys.js", name)


def static(*names: str) -> str:
    folder = files(__package__) / "static"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


def _shown(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 2)
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return words.visible(value)
    return value
