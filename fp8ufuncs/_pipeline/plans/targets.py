"""What `--format` may name."""

from ..._base.formats import FORMATS, Format
from ..._scaled.named import NAMED_SCHEMES, NamedScheme

TARGETS: dict[str, Format | NamedScheme] = {
    **{suffix: fmt for suffix, fmt in FORMATS.items() if fmt.signed},
    **NAMED_SCHEMES,
}
DEFAULT_TARGET = "e4m3fn"


def target_named(name: str | None) -> Format | NamedScheme:
    return TARGETS[name or DEFAULT_TARGET]
