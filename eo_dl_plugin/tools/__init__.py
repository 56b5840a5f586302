"""Every tool, declared once. Needs only the standard library, and Python 3.9."""

from __future__ import annotations

from .answers import *  # noqa: F403
from .assessment import *  # noqa: F403
from .cleanup import *  # noqa: F403
from .data import *  # noqa: F403
from .errors import InputError as InputError
from .feedback import Feedback as Feedback
from .inference import *  # noqa: F403
from .installation import *  # noqa: F403
from .models import *  # noqa: F403
from .tool import Tool as Tool
from .values import Extent as Extent
from .values import Raster as Raster

#: The tools that the modules above export, by id.
TOOLS: dict[str, type[Tool]] = {
    tool.id(): tool
    for tool in list(globals().values())
    if isinstance(tool, type) and issubclass(tool, Tool) and tool is not Tool
}
