import pytest

from pipeline.errors import RarepathError
from pipeline.markov import TransitionCounts
from pipeline.markov.edge_list import read_edge_list


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "edges.csv"
        path.write_bytes(text.encode(encoding))
        return read_edge_list(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "from,to,count\na,b,3\nb,a,0.5\n",
        "\ufefffrom,to,count\r\nb,a,.5\r\na,b,3",
        "from,to,count\na,b,1\nb,a,5e-1\na,b,2\na,a,0\n",
        'Transitions in May\n\n"From"; "To"; "Count"\na ; "b"; 3\n;;\nb;a;0.5\n\n',
        "count\tnote\tto\tfrom\n3\tx\tb\ta\n0.5\t\ta\tb\n",
        '"note, if any",from,to,count,\n,a,b,3,\n,b,a,0.5\n',
    ],
)
def test_forms_of_one_file(read, text):
    assert read(text) == (["a", "b"], TransitionCounts.of([0, 1], [1, 0], [3, 0.5]))


def test_names_are_text(read):
    edges = read('from,to,count\n007,7,1\nNA,"a,""b""\nc",1\n#é,from,1\n')
    assert edges.names == ["#é", "007", "7", "NA", 'a,"b"\nc', "from"]
    assert edges.look_alikes() == []


def test_look_alikes(read):
    edges = read("from,to,count\nDNS,dns,1\nweb,web.,1\n")
    assert edges.look_alikes() == [("DNS", "dns"), ("web", "web.")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a,b,1\n", "no header"),
        ("from,to,count,count\na,b,1,2\n", "no header"),
        ("from,to,count\n", "no edges"),
        ("from,to,count\na,b,1\na,b\n", "line 3: 2 cells"),
        ("from,to,count\na,b,1,200\n", "line 2: 4 cells"),
        ("from,to,count\n,b,1\n", "line 2: a state has no name"),
        ("title\nfrom,to,count\na,b,-1\n", "line 3: the count '-1'"),
        ("from,to,count\na,b,nan\n", "line 2: the count 'nan'"),
        ("from,to,count\na,b,1e999\n", "line 2: the count '1e999'"),
        ("from;to;count\na;b;1.200\n", "ambiguous; write 1200 or 1.2000"),
        ('from,to,count\n"a,b,1\nb,a,1\n', "line 3: unexpected end of data"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(RarepathError, match=message):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(RarepathError, match="not UTF-8"):
        read("from,to,count\na,b,1\n", "utf-16")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RarepathError, match=r"cannot read .*edges\.csv: No such file"):
        read_edge_list(tmp_path / "edges.csv")
