"""A view as HTML that runs nothing, fetches nothing and has no style attribute."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2
from markupsafe import Markup

from evals_dagster.printable import visible
from evals_dagster.spec.files import File
from evals_dagster.views.blocks import Media, View, media_in
from evals_dagster.views.markup import as_written, highlighted, markdown
from evals_dagster.views.patches import changed_files
from evals_dagster.views.text import clock, common_length, shortened, text_of

_LEAST_CHARACTERS = 200
_NO_ROOM = Markup('<p class="view left-out">Left out, to keep this page small.</p>')

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("evals_dagster.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {f.__name__: f for f in (as_written, changed_files, clock, highlighted, markdown)}


@dataclass(frozen=True)
class Embedded:
    html: list[Markup]
    """For each view. A page puts one in an element, and then calls `fillView(element, media)`."""
    media: list[str]
    """Each distinct picture or recording once, as a data URL."""
    left_out: str
    """A sentence on what there was no room for, or nothing."""


def embed(views: Sequence[View], budget: int, *, rich: bool = False) -> Embedded:
    """Within `budget` bytes, of which media take at most three quarters, in the order of the views.

    `rich` adds syntax colours and a Markdown form of each text. Without it, the bytes depend on the views alone.
    """
    numbers: dict[File, int] = {}
    urls: list[str] = []
    refused, room = set(), budget * 3 // 4
    for media in (media for view in views for media in media_in(view)):
        if media.type and (file := media.content) not in numbers:
            if (size := file.size * 4 // 3 + 40) > room:
                refused.add(file)
                continue
            numbers[file], room = len(urls), room - size
            urls.append(_data_url(media))
    whole = [_render(view, numbers, rich) for view in views]
    sizes = [len(html.encode()) for html in whole]
    share = common_length(sizes, budget - sum(map(len, urls)))
    html = [
        html if size <= share else _within(view, share, size, numbers, rich)
        for view, html, size in zip(views, whole, sizes, strict=True)
    ]
    counts = {
        "pictures and recordings left out": len(refused),
        "views shortened or left out": sum(size > share for size in sizes),
    }
    said = "; ".join(f"{what}: {count:,}" for what, count in counts.items() if count)
    return Embedded(html, urls, said and f"To keep this page small, {said}. The run's files hold them all.")


def in_full(views: Sequence[View]) -> tuple[list[Markup], list[Media]]:
    """The HTML of each view, and the media for a server to give addresses to, in the order of their numbers."""
    media = {each.content: each for view in views for each in media_in(view) if each.type}
    numbers = {file: number for number, file in enumerate(media)}
    return [_render(view, numbers, rich=False) for view in views], list(media.values())


def static(name: str) -> str:
    """view.css or view.js, which a page that shows views includes."""
    return files("evals_dagster.views").joinpath("static", name).read_text(encoding="utf-8")


def _within(view: View, share: int, size: int, numbers: Mapping[File, int], rich: bool) -> Markup:
    characters = len(text_of(view)) * share // size
    while characters >= _LEAST_CHARACTERS:
        if len((html := _render(shortened(view, characters), numbers, rich)).encode()) <= share:
            return html
        characters = characters * 2 // 3
    return _NO_ROOM if len(_NO_ROOM) <= share else Markup()


def _render(view: View, numbers: Mapping[File, int], rich: bool) -> Markup:
    if not view:
        return Markup()
    typed = [(type(block).__name__.lower(), block) for block in view]
    return Markup(_TEMPLATES.get_template("view.html").render(blocks=typed, numbers=numbers, rich=rich))


def _data_url(media: Media) -> str:
    return f"data:{media.type};base64,{base64.b64encode(media.content.data).decode()}"
