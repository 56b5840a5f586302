"""The ``eo-dl`` command, derived from the tool declarations."""

from __future__ import annotations

import argparse
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from .tools import TOOLS, Feedback, InputError, Tool
from .tools.parameters import Choice, Flag, InputList, Parameter


class TerminalFeedback(Feedback):
    """Messages and a progress bar on stderr, which leaves stdout to the results."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._bar: Any = None

    def log(self, message: str) -> None:
        if not self._quiet:
            self._print(message)

    def warn(self, message: str) -> None:
        self._print(f"Warning: {message}")

    def progress(self, step: str, fraction: float) -> None:
        if self._quiet:
            return
        if self._bar is None or self._bar.desc != step:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=step,
                total=1,
                bar_format="{desc} {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left",
                mininterval=0.1 if sys.stderr.isatty() else 10,
                miniters=0,
                smoothing=0,
            )
        self._bar.update(min(fraction, 1) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _print(self, message: str) -> None:
        (print if self._bar is None else self._bar.write)(message, file=sys.stderr)


def _add_parameter(parser: Any, name: str, parameter: Parameter) -> None:
    text = f"{parameter.label}. {parameter.help}".strip()
    options: dict[str, Any] = {}
    if isinstance(parameter, Flag):
        options["action"] = argparse.BooleanOptionalAction if parameter.default else "store_true"
    elif parameter.default is not None:
        text += f" Default: {parameter.default}."
    if isinstance(parameter, Choice):
        options["metavar"] = "|".join(parameter.options)
    if isinstance(parameter, InputList) and name == "input":
        options["nargs"] = "*"
    elif isinstance(parameter, InputList):
        options["action"] = "append"
        text += " Give the option once for each."
    options.update(help=text.replace("%", "%%"), default=None)
    if name == "input":
        parser.add_argument(name, metavar="INPUT", **options)
    else:
        parser.add_argument(f"--{name.replace('_', '-')}", required=parameter.required, **options)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="eo-dl", description="Deep learning on imagery.")
    commands = parser.add_subparsers(dest="tool", required=True, metavar="TOOL")
    for tool in TOOLS.values():
        command = commands.add_parser(
            tool.id(), help=tool.title, description=tool.help(), allow_abbrev=False
        )
        advanced = command.add_argument_group("advanced")
        for name, parameter in tool.parameters().items():
            _add_parameter(advanced if parameter.advanced else command, name, parameter)
        command.add_argument("--json", action="store_true", help="Print the results as JSON.")
        command.add_argument("--quiet", action="store_true", help="Show no log or progress.")
    return parser


def _join_extent(arguments: Sequence[str]) -> list[str]:
    """Tie ``--extent`` to its value, which argparse takes for an option when it starts with -."""
    words = iter(arguments)
    return [f"{word}={next(words, '')}" if word == "--extent" else word for word in words]


def _print_results(results: dict[str, Any]) -> None:
    for name, value in results.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                print(f"{name}: {item:.4f}" if isinstance(item, float) else f"{name}: {item}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 on success and 2 for bad input. A bug ends in a traceback, and so in 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A Windows pipe cannot spell every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = _join_extent(sys.argv[1:] if arguments is None else arguments)
    values = vars(build_parser().parse_args(words))
    tool: type[Tool] = TOOLS[values.pop("tool")]
    as_json, feedback = values.pop("json"), TerminalFeedback(values.pop("quiet"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    try:
        results = tool(**values).run(feedback)
    except InputError as error:
        feedback.close()
        print(f"eo-dl: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        feedback.close()
        print("eo-dl: cancelled", file=sys.stderr, flush=True)
        os._exit(130)  # A normal exit would wait for the windows that are being worked on.
    feedback.close()
    if as_json:
        print(json.dumps(results))
    else:
        _print_results(results)
    return 0


def command() -> None:
    """``main`` as a whole process."""
    code = main()
    gc.freeze()  # Python would search the libraries' objects for cycles as it exits: 0.1 s.
    sys.exit(code)


if __name__ == "__main__":
    command()
