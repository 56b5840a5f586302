"""One self-contained HTML page, with no script. Every text that goes in is escaped here."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from ...tools import Raster
from ...tools.values import split_layer
from ..job import Job

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff; max-width: 940px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; print-color-adjust: exact }
h1 { margin: 0 } h2 { margin: 1.6em 0 0; font-size: 1.2em } p { margin: .3em 0 .8em }
.quiet { color: #52606d }
.warning { background: #fff7e0; border-left: 4px solid #e69f00; padding: .5em .8em }
dl { display: flex; flex-wrap: wrap; gap: .6em; margin: 1.2em 0 }
dl div { flex: 1 1 auto; background: #f1f5f9; border-radius: 6px; padding: .6em .9em }
dt { color: #52606d; font-size: .85em } dd { margin: 0; font-size: 1.45em; font-weight: 600 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: .92em; font-variant-numeric: tabular-nums }
th, td { padding: .3em .65em; text-align: right; border-bottom: 1px solid #e4e7eb }
td { white-space: nowrap } thead th { vertical-align: bottom; border-color: #7b8794 }
tr > :first-child { text-align: left } tbody th { font-weight: 400 }
.plots { display: flex; flex-wrap: wrap; gap: 1em; margin-top: 1em; align-items: flex-start }
figure { margin: 0; max-width: min-content } figcaption { color: #52606d; font-size: .85em }
svg { max-width: 100%; height: auto; font-size: 12px }
</style>"""
_NONE = "\N{EN DASH}"


def number(value: float, digits: int = 0) -> str:
    return f"{value:,.{digits}f}" if np.isfinite(value) else _NONE


def percent(share: float, margin: float | None = None) -> str:
    if not np.isfinite(share):
        return _NONE
    return f"{share:.1%}" if margin is None else f"{share:.1%} ± {number(margin * 100, 1)}"


class Report:
    """Facts and warnings go to the log as well as to the top of the page."""

    def __init__(self, title: str, job: Job, *compared: Any) -> None:
        self._title, self._job = title, job
        self._facts = [f"{' against '.join(map(_file_name, compared))}."] * bool(compared)
        self._warnings: list[str] = []
        self._body: list[str] = []

    def fact(self, sentence: str) -> None:
        self._job.log(sentence)
        self._facts.append(sentence)

    def warn(self, sentence: str) -> None:
        self._job.warn(sentence)
        self._warnings.append(sentence)

    def headlines(self, figures: Mapping[str, str]) -> None:
        tiles = (
            f"<div>{_tag('dt', name)}{_tag('dd', text)}</div>" for name, text in figures.items()
        )
        self._body.append(f"<dl>{''.join(tiles)}</dl>")

    def section(self, title: str, text: str) -> None:
        self._body += [_tag("h2", title), _tag("p", text, 'class="quiet"')]

    def table(self, columns: Mapping[str, Iterable[str]]) -> None:
        rows = zip(*columns.values(), strict=True)
        self._table(columns, ((name, [_tag("td", x) for x in cells]) for name, *cells in rows))

    def matrix(self, names: Sequence[str], cells: np.ndarray, text: Callable[[Any], str]) -> None:
        def cell(row: int, column: int) -> str:
            share = cells[row, column] / (cells[:, column].sum() or 1)
            color = "0,114,178" if row == column else "213,94,0"
            shade = f'style="background:rgba({color},{0.55 * share**0.5:.2f})"' if share else ""
            return _tag("td", text(cells[row, column]), shade)

        size = range(len(names))
        rows = ((names[row], [cell(row, column) for column in size]) for row in size)
        self._table(["Map \\ reference", *names], rows)

    def plots(self, *svgs: str) -> None:
        self._body.append(f'<div class="plots">{"".join(svgs)}</div>')

    def pictures(self, pictures: Iterable[tuple[str, np.ndarray]]) -> None:
        """Each is a caption, and rows x columns x red, green and blue."""
        import cv2

        figures = []
        for caption, pixels in pictures:
            content = base64.b64encode(cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes())
            image = f'<img alt="" src="data:image/jpeg;base64,{content.decode()}">'
            figures.append(f"<figure>{image}{_tag('figcaption', caption)}</figure>")
        self.plots(*figures)

    def save(self, destination: str) -> None:
        page = [
            _HEAD,
            f"{_tag('title', self._title)}</head><body>{_tag('h1', self._title)}",
            _tag("p", " ".join(self._facts), 'class="quiet"'),
            *(_tag("p", sentence, 'class="warning"') for sentence in self._warnings),
            *self._body,
            "</body></html>\n",
        ]
        self._job.stage(destination).write_text("\n".join(page), "utf-8", "replace")

    def _table(self, titles: Iterable[str], rows: Iterable[tuple[str, list[str]]]) -> None:
        head = "".join(_tag("th", title) for title in titles)
        body = "\n".join(f"<tr>{_tag('th', name)}{''.join(cells)}</tr>" for name, cells in rows)
        self._body.append(
            f'<div class="scroll"><table><thead><tr>{head}</tr></thead>\n'
            f"<tbody>{body}</tbody></table></div>"
        )


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{' ' * bool(attributes)}{attributes}>{escape(text)}</{name}>"


def _file_name(value: Any) -> str:
    """Reports get passed on, so they hold no folder, and no password or token of an address."""
    path, layer = split_layer(value.source if isinstance(value, Raster) else value)
    if os.path.exists(path):
        return layer or os.path.basename(path)
    return "A remote layer"
