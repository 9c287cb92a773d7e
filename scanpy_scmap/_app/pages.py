"""The templates that the report and the web service share. They escape every value."""

from __future__ import annotations

from jinja2 import Environment, PackageLoader, StrictUndefined

from scanpy_scmap._version import __version__


def percent(share: float) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


templates = Environment(
    loader=PackageLoader("scanpy_scmap._app"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(percent=percent, thousands="{:,}".format)
templates.globals["version"] = __version__
