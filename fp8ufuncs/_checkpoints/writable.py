"""Says which formats a model may be written in, and picks a layout that can hold them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._base.formats import Format
from .._scaled.named import NamedScheme
from .layouts import DEFAULT_LAYOUT, WRITABLE_LAYOUTS
from .layouts.record import OTHER_WAY, Layout

_FORMAT_NOTES = {
    "e4m3fnuz": "An e4m3fnuz model is for your own kernels. Give loaders the e4m3fn one: vLLM and "
    "SGLang convert that themselves, and compressed-tensors rounds the smallest e4m3fnuz values."
}


def check_format(folder: Path, target: Format | NamedScheme, layout: Layout | None) -> list[str]:
    """Refuses a format that the layout cannot hold, and returns notes for the summary.

    If `layout` is None, it is enough that any layout can hold the format.
    """
    name = target.name if isinstance(target, NamedScheme) else target.suffix
    anywhere = [each for other in WRITABLE_LAYOUTS.values() for each in _formats_of(other)]
    allowed = _formats_of(layout) if layout else list(dict.fromkeys(anywhere))
    if name in allowed:
        return [_FORMAT_NOTES[name]] if name in _FORMAT_NOTES else []
    # Another fp8 format has one near substitute. Those who want fewer bits are shown every choice.
    offered = allowed if isinstance(target, NamedScheme) or target.is_narrow else allowed[:1]
    if name not in anywhere:
        other_way = f". {OTHER_WAY}"
    elif layout is DEFAULT_LAYOUT:
        other_way = f", or requantize that result with --format {name} for your own kernels"
    else:
        other_way = ", or leave out --layout"
    loaders = f"in the {layout.name} layout," if layout else "transformers and other"
    raise ValueError(
        f"{folder}: {loaders} loaders would misread {name} weights: "
        f"use --format {' or '.join(offered)}{other_way}"
    )


def _formats_of(layout: Layout) -> list[str]:
    return [*layout.formats, *(each.name for each in layout.schemes)]


def loadable_formats() -> list[str]:
    """The formats that a model can have with no --layout, and that common loaders can run."""
    return [name for name in _formats_of(DEFAULT_LAYOUT) if name not in _FORMAT_NOTES]


def default_layout(config: dict[str, Any] | None, target: Format | NamedScheme) -> Layout:
    kind = (config or {}).get("model_type")
    name = _layout_that(lambda each: kind in each.own_model_types and target in each.schemes)
    return WRITABLE_LAYOUTS[name] if name else DEFAULT_LAYOUT


def general_layout(suits: Callable[[Layout], bool]) -> str | None:
    """The name of a layout to recommend: one that `suits`, and is not tied to a type of model."""
    return _layout_that(lambda each: not each.own_model_types and suits(each))


def _layout_that(suits: Callable[[Layout], bool]) -> str | None:
    return next((name for name, layout in WRITABLE_LAYOUTS.items() if suits(layout)), None)
