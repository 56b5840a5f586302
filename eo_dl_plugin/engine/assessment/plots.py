"""Small charts as inline SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999")
MOST_LINES = len(_COLORS)
_GRID = "#e4e7eb"
_LONGEST_NAME = 24


def bar_chart(
    names: Sequence[str],
    series: Mapping[str, np.ndarray],
    unit: str,
    top: float | None = None,
    margins: np.ndarray | None = None,
) -> str:
    """A group of bars for each name. ``margins`` are whiskers on the last series."""
    last = list(series.values())[-1]
    margins = np.zeros(len(names)) if margins is None else np.nan_to_num(margins)
    ticks = _ticks(0, top or np.nanmax([*series.values(), last + margins]))
    left, length, pitch = (
        20 + 7.5 * min(max(map(len, names)), _LONGEST_NAME),
        560,
        11 * len(series) + 10,
    )
    scale, bottom = length / ticks[-1], 6 + pitch * len(names)
    parts = []
    for tick in ticks:
        x = left + tick * scale
        parts += [_line(x, 0, x, bottom, _GRID), _text(x, bottom + 15, f"{tick:,.10g}", "middle")]
    parts.append(_text(left + length / 2, bottom + 32, unit, "middle"))
    for row, name in enumerate(names):
        y = 8 + row * pitch
        parts.append(_text(left - 8, y + pitch / 2 - 1, _short(name), "end"))
        for place, values in enumerate(series.values()):
            width = np.nan_to_num(values[row]) * scale
            parts.append(_box(left, y + 11 * place, width, _COLORS[place]))
        if margins[row]:
            low, high = (left + max(last[row] + way * margins[row], 0) * scale for way in (-1, 1))
            y += 11 * len(series) - 6
            parts += [
                _line(low, y, high, y),
                _line(low, y - 4, low, y + 4),
                _line(high, y - 4, high, y + 4),
            ]
    return _svg(parts, list(series), left, left + length + 40, bottom + 44, " and ".join(series))


def line_chart(
    series: Mapping[str, tuple[np.ndarray, np.ndarray]],
    across: str,
    up: str,
    mark: tuple[float, float] | None = None,
) -> str:
    """Lines of shares, with a ring around ``mark``."""
    every_x = np.concatenate([[0, 1], *(x for x, _ in series.values())])
    ticks = _ticks(every_x.min(), every_x.max())
    left, width, top, bottom = 56, 380, 10, 290

    def place(x: np.ndarray | float, y: np.ndarray | float) -> tuple:
        return left + (x - ticks[0]) / np.ptp(ticks) * width, bottom - y * (bottom - top)

    parts = []
    for tick in ticks:
        x, _ = place(tick, 0)
        parts += [_line(x, top, x, bottom, _GRID), _text(x, bottom + 16, f"{tick:g}", "middle")]
    for tick in _ticks(0, 1):
        _, y = place(0, tick)
        parts += [
            _line(left, y, left + width, y, _GRID),
            _text(left - 6, y + 4, f"{tick:.0%}", "end"),
        ]
    parts.append(_text(left + width / 2, bottom + 33, across, "middle"))
    parts.append(f'<g transform="rotate(-90)">{_text(-(top + bottom) / 2, 12, up, "middle")}</g>')
    for color, (xs, ys) in zip(_COLORS, series.values(), strict=False):
        drawn = np.linspace(0, len(xs) - 1, min(len(xs), 400)).astype(int)
        points = " ".join(
            f"{x:.1f},{y:.1f}" for x, y in zip(*place(xs[drawn], ys[drawn]), strict=True)
        )
        parts.append(f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="2"/>')
    if mark:
        x, y = place(*mark)
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="none" stroke="#000"/>')
    return _svg(parts, list(series), left, left + width + 20, bottom + 44, f"{up} by {across}")


def _svg(parts: list[str], key: list[str], left: float, width: float, y: float, title: str) -> str:
    """Puts the key under the parts, from ``y`` down."""
    x = left
    for color, name in zip(_COLORS, map(_short, key), strict=False):
        room = 30 + 7 * len(name)
        if x + room > width:
            x, y = left, y + 18
        parts = [*parts, _box(x, y, 10, color), _text(x + 15, y + 9, name, "start")]
        x += room
    return (
        f'<svg viewBox="0 0 {width:g} {y + 16:g}" width="{width:g}" role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )


def _ticks(low: float, high: float) -> np.ndarray:
    """About five round numbers that span the range."""
    rough = (high - low or 1) / 5
    power = 10 ** np.floor(np.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
    return np.arange(np.floor(low / step), max(np.ceil(high / step - 1e-9), 1) + 1) * step


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, color: str = "#000") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{color}"/>'


def _box(x: float, y: float, width: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="10" fill="{color}"/>'
