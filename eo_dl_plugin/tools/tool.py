"""The base of every tool declaration."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar

from .errors import InputError
from .feedback import Feedback
from .parameters import Output, Parameter


def declare(parameter: Parameter, advanced: bool = False) -> Any:
    """Make a dataclass field that carries its parameter. ``advanced`` is for a shared one."""
    parameter = dataclasses.replace(parameter, advanced=advanced or parameter.advanced)
    return dataclasses.field(default=parameter.default, metadata={"parameter": parameter})


@dataclass(frozen=True)
class Result:
    """A value that a tool returns beside its files. ``kind`` is float, int, str or list."""

    name: str
    label: str
    kind: type = float


@dataclass
class Tool:
    """A tool's parameters. Its docstring is its help, and its class name in lower case its id.

    Attributes:
        title: The name in the toolbox.
        group: The toolbox group.
        tags: More words to find it by.
        extras: The optional libraries that it needs, which QGIS installs on its first run.
        taught_by: The layer whose ground the tool also reads, where that lies outside its area.
        function: ``module:name`` under ``engine``, called with the tool and a ``Job``. It returns
            the values that ``results`` lists.
    """

    title: ClassVar[str]
    group: ClassVar[str]
    function: ClassVar[str]
    tags: ClassVar[tuple[str, ...]] = ()
    extras: ClassVar[tuple[str, ...]] = ()
    taught_by: ClassVar[str | None] = None
    results: ClassVar[tuple[Result, ...]] = ()

    @classmethod
    def id(cls) -> str:
        return cls.__name__.lower()

    @classmethod
    def help(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        """The parameters by field name: inputs, then advanced ones, then outputs."""
        declared = [(field.name, field.metadata["parameter"]) for field in dataclasses.fields(cls)]
        declared.sort(key=lambda item: (isinstance(item[1], Output), item[1].advanced))
        return dict(declared)

    def __post_init__(self) -> None:
        for name, parameter in self.parameters().items():
            value = getattr(self, name)
            if value is None or (isinstance(value, (str, list)) and not value):
                if parameter.required:
                    raise InputError(f"{name.upper()} is missing. Give: {parameter.label}.")
                setattr(self, name, parameter.default)
                continue
            try:
                setattr(self, name, parameter.clean(value))
            except (TypeError, ValueError) as error:
                raise InputError(f"{name.upper()} {error}.") from None

    def run(self, feedback: Feedback | None = None) -> dict[str, Any]:
        """Run in this process. Returns the outputs and results under their upper-case names."""
        # Imported by name, so that declarations load where the engine's libraries are absent.
        runner = importlib.import_module("..engine.runner", __package__)
        results: dict[str, Any] = runner.run(self, feedback or Feedback())
        return results
