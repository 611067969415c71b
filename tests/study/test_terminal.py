from rich.console import Console

from pipeline.study.terminal import rendered
from pipeline.web.report import Table


def test_a_long_header_is_broken_and_a_long_number_is_not():
    table = Table("", ("Label", "Records of the test"), [("HEADING",), ("benign", "12,345,678")])
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(*rendered([table]))
    assert "12,345,678" in capture.get()
    assert "Records of the test" not in capture.get()
