"""A page in one file, which loads nothing and runs no script but its own."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from itertools import islice

from markupsafe import Markup

from evals_dagster.report.tables import templates
from evals_dagster.views import html as views

_LIBRARIES = ("vendor/d3.min.js", "vendor/plot.umd.min.js")
_ITEMS_AT_ONCE = 1000


def self_contained(template: str, scripts: Iterable[str], **context: object) -> Iterator[str]:
    """The page in pieces. The template also gets `policy`, `style`, `libraries` and `script`."""
    libraries = "\n".join([f"/*\n{_static('vendor/LICENSE')}*/", *map(_static, _LIBRARIES)])
    script = "\n".join([_static("elements.js"), views.static("view.js"), *map(_static, scripts)])
    style = _static("report.css") + views.static("view.css")
    policy = (
        f"default-src 'none'; script-src {_hash(libraries)} {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; media-src data:; base-uri 'none'; form-action 'none'"
    )
    own = {"policy": policy, "style": style, "libraries": libraries, "script": script}
    return templates().get_template(template).generate({k: Markup(v) for k, v in own.items()}, **context)


def data_script(value: object) -> Markup:
    # With no < in it, nothing in the data can end its script element.
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))


class DataList:
    """A list with an item for every cell, held as pieces of JSON, in a fifth of the memory."""

    def __init__(self, items: Iterable[object]) -> None:
        waiting, self.pieces = iter(items), [Markup("[")]
        while batch := list(islice(waiting, _ITEMS_AT_ONCE)):
            if len(self.pieces) > 1:
                self.pieces.append(Markup(","))
            self.pieces.append(data_script(batch)[1:-1])
        self.pieces.append(Markup("]"))


def data_pieces(fields: Mapping[str, object]) -> Iterator[Markup]:
    """The text of `data_script` in pieces, for an object whose long lists are DataLists."""
    yield Markup("{")
    for number, (name, value) in enumerate(fields.items()):
        yield Markup(f"{',' if number else ''}{data_script(name)}:")
        yield from value.pieces if isinstance(value, DataList) else [data_script(value)]
    yield Markup("}")


def _static(name: str) -> str:
    return files("evals_dagster.report").joinpath("static", name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
