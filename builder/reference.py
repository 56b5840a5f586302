"""Writes the tool reference from the declarations."""

from __future__ import annotations

import math
from itertools import groupby

from eo_dl_plugin.tools import TOOLS, Tool
from eo_dl_plugin.tools import parameters as kinds

from .environments import ROOT

PAGE = ROOT / "docs" / "reference.md"
_HEAD = """# Tool reference

<!-- Written by `python build.py docs`. -->

The tool `segment` is the algorithm `eodl:segment`, the command `eo-dl segment` and the class
`eo_dl_plugin.tools.Segment`. Its `OUTPUT_POLYGONS` is the option `--output-polygons` and the field
`output_polygons`. The command takes `INPUT` with no option. Names in bold must be given, and those
in italics are under Advanced in the dialog.
"""
#: The first that a parameter is one of.
_KINDS = {
    kinds.Flag: "true or false",
    kinds.TextList: "words, with commas",
    kinds.FieldName: "field",
    kinds.ExtentInput: "`xmin,xmax,ymin,ymax [CRS]`",
    kinds.RasterInput: "raster",
    kinds.RasterList: "rasters",
    kinds.VectorInput: "vector layer",
    kinds.LayerInput: "raster or vector layer",
    kinds.ModelInput: "model",
    kinds.ModelList: "models",
    kinds.FolderList: "folders",
    kinds.FolderOutput: "new folder",
    kinds.Input: "path",
    kinds.Parameter: "text",
}


def render() -> str:
    lines = [_HEAD, "| Group | Tools |", "|---|---|"]
    groups = [(name, list(tools)) for name, tools in groupby(TOOLS.values(), lambda t: t.group)]
    for name, tools in groups:
        links = ", ".join(f"[`{tool.id()}`](#{tool.id()})" for tool in tools)
        lines.append(f"| {name} | {links} |")
    for tool in TOOLS.values():
        lines += _section(tool)
    return "\n".join(lines) + "\n"


def _section(tool: type[Tool]) -> list[str]:
    lines = ["", f"## {tool.id()}", "", f"**{tool.title}.** {tool.help()}", ""]
    lines += ["| Parameter | Takes | Meaning |", "|---|---|---|"]
    for field, parameter in tool.parameters().items():
        mark = "**" if parameter.required else "*" if parameter.advanced else ""
        meaning = f"{parameter.label}. {parameter.help}".strip()
        if parameter.default not in (None, False):
            meaning += f" Default: `{parameter.default}`."
        lines.append(f"| {mark}`{field.upper()}`{mark} | {_takes(parameter)} | {meaning} |")
    if tool.results:
        lines += ["", "| Result | Meaning |", "|---|---|"]
        lines += [f"| `{result.name}` | {result.label} |" for result in tool.results]
    return lines


def _takes(parameter: kinds.Parameter) -> str:
    if isinstance(parameter, kinds.Choice):
        return ", ".join(f"`{option}`" for option in parameter.options)
    if isinstance(parameter, kinds.Number):
        ends = (("from", parameter.minimum), ("to", parameter.maximum))
        limits = (f" {word} {end:g}" for word, end in ends if math.isfinite(end))
        return "whole " * parameter.integer + "number" + "".join(limits)
    if isinstance(parameter, kinds.Output) and not isinstance(parameter, kinds.FolderOutput):
        return "new " + ", ".join(f".{ending}" for ending in parameter.extensions)
    return next(text for kind, text in _KINDS.items() if isinstance(parameter, kind))
