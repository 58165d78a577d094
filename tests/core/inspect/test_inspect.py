from collections import OrderedDict
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np

import pytree_plugins as pt
from corpus import Level, Point
from support import run_python

HOSTILE = "<img src=x onerror=alert(1)>[bold red]\x1b[2J\n\u202e"


def summary_of(tree, path, **options):
    pt.save(tree, path, **options)
    return pt.inspect(path)


def test_items(path):
    weights, inner = np.ones((2, 3), "f4"), [1]
    tree = {"m": OrderedDict(w=weights, tied=weights[:]), "p": Point(inner, inner), Level.LOW: 1j}
    summary = summary_of(tree, path, metadata={"step": 3})
    rows = [
        (
            pt.keystr(i.path),
            i.type_name,
            i.dtype,
            i.shape,
            i.nbytes,
            i.shared_with and pt.keystr(i.shared_with),
        )
        for i in summary.items
    ]
    assert rows == [
        ("", "dict", None, None, 24, None),
        ("['m']", "collections.OrderedDict", None, None, 24, None),
        ("['m']['w']", "numpy.ndarray", "float32", (2, 3), 24, None),
        ("['m']['tied']", "numpy.ndarray", "float32", (2, 3), 0, "['m']['w']"),
        ("['p']", "corpus.Point", None, None, 0, None),
        ("['p'].x", "list", None, None, 0, None),
        ("['p'].x[0]", "int", None, None, 0, None),
        ("['p'].y", "list", None, None, 0, "['p'].x"),
        ("[<corpus.Level 'LOW'>]", "builtins.complex", None, None, 0, None),
    ]
    assert (summary.metadata, summary.file_bytes) == ({"step": 3}, path.stat().st_size)
    assert "numpy.ndarray" in summary.plugins["pytree-plugins 0.3.0"]


def test_it_imports_no_plugin(path):
    pt.save({"w": np.ones(2), Level.LOW: {1}}, path, metadata={"loss": np.float32(1)})
    code = """
        summary = pt.inspect(sys.argv[1])
        repr(summary), summary._repr_html_()
        print([name for name in sys.modules if name.startswith(("numpy", "pytree_plugins_"))])
    """
    assert run_python(code, path).stdout == "[]\n"


def test_ten_thousand_leaves_are_readable(path):
    leaves = {
        f"model.layers.{n}.self_attention.query_key_value.weight_of_模型": np.ones(4)
        for n in range(5000)
    }
    tree = {"flat": leaves, "nested": [{"m": np.ones(2), "v": np.ones(2)} for _ in range(2500)]}
    summary = summary_of(tree, path)
    lines = repr(summary).splitlines()
    assert len(lines) < 220
    assert max(len(line) + line.count("模") * 2 for line in lines) == 80
    assert all("float64[4]" in line for line in lines[2:5])
    assert any("nested: list (2,500)" in line and line.endswith("80.0 kB") for line in lines)
    assert any(" more" in line for line in lines)
    assert len(summary.render(depth=2).splitlines()) > 7500


class Elements(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.text = set(), ""

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_from_a_file_stays_text(path):
    tree = {HOSTILE: [HOSTILE], "n": SimpleNamespace(**{HOSTILE: 1})}
    summary = summary_of(tree, path, metadata={HOSTILE: HOSTILE})
    assert all(line.isprintable() for line in repr(summary).split("\n"))
    (page := Elements()).feed(summary._repr_html_())
    assert page.tags == {"style", "div", "details", "summary", "span", "b"}
    assert page.text.count("<img src=x onerror=alert(1)>") == 5


def test_previews_are_short_however_much_is_shared(path):
    wide = ()
    for _ in range(12):
        wide = (wide,) * 10
    assert len(repr(summary_of(1, path, metadata={"m": wide}))) < 1000
