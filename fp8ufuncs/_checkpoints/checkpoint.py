"""Records for a source that was opened, and for what its description says about its tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .._io.errors import FileFormatError
from .._io.stored import Source, TensorFile
from .._scaled.blocks import Blocking
from .._scaled.named import NamedScheme
from .layouts import KEY
from .layouts.record import Description, Layout, Use


@dataclass(frozen=True)
class Form:
    """The names of a model folder's files."""

    config: str
    weights: str
    keys: Sequence[str]  # the config's keys that may describe a layout, in order of preference

    @property
    def index(self) -> str:
        return f"{self.weights}.index.json"

    def key_in(self, config: dict[str, Any]) -> tuple[str, Any] | None:
        """The key that describes the layout, with its value."""
        for key in self.keys:
            found: Any = config
            for part in key.split("."):
                found = found.get(part) if isinstance(found, dict) else None
            if found or (found is not None and key == KEY):
                return key, found
        return None


CONFIG_KEYS = (KEY, "compression_config")  # the second is an older name for the first
TRANSFORMERS = Form(
    "config.json", "model.safetensors", [*CONFIG_KEYS, *(f"text_config.{k}" for k in CONFIG_KEYS)]
)
MISTRAL = Form("params.json", "consolidated.safetensors", ["quantization"])
FORMS = (TRANSFORMERS, MISTRAL)


class Pair(NamedTuple):
    """What is known of a weight besides its codes and scales."""

    stored_name: str
    blockings: Sequence[Blocking]  # every blocking in the description that fits its scales
    formats: Sequence[str] | None  # the formats that the description allows, if it names any
    scheme: NamedScheme | None = None  # set only if the codes are packed


class Extra(NamedTuple):
    """A tensor that belongs to a layout, though no weight needs it."""

    owner: str  # a layer, or an attention module
    part: str | None  # what it scales, such as "input" or "k"; None if it scales no activations
    use: Use = Use.NOT_E4M3
    is_of_attention: bool = False
    is_inverse: bool = False  # it holds 1 over the scale


@dataclass(frozen=True)
class Reading:
    """What one description says of the tensors that it covers."""

    layout: Layout
    description: Description
    path: Path  # the file that holds the description
    key: str | None  # the config's key that holds the description, or None if it is elsewhere
    weights: Mapping[str, Pair]
    extras: Mapping[str, Extra]
    is_lenient: bool  # `f8.load` warns of doubts, and does not refuse

    def explains(self, name: str) -> bool:
        return name in self.extras or name in self.description.markers


class Fault(NamedTuple):
    """Why a description could not be followed. Its tensors are left as they are stored."""

    layout: Layout | None
    error: FileFormatError


@dataclass(frozen=True)
class Checkpoint(Source):
    """Any source, model or not, together with the descriptions that were found in it."""

    form: Form = TRANSFORMERS
    readings: Mapping[Path, Reading] = field(default_factory=dict)  # by each tensor file's path
    faults: Mapping[Path, Fault] = field(default_factory=dict)
    # When `other_files` are copied, each path here gets this JSON instead, or is left out if None.
    new_files: Mapping[Path, Any] = field(default_factory=dict)

    @property
    def is_model(self) -> bool:
        """Whether its files share one set of names, and come with other files."""
        return self.config is not None or self.has_index

    @property
    def distinct_readings(self) -> list[Reading]:
        """Each reading once, although all the files of a model share the same one."""
        return list({id(each): each for each in self.readings.values()}.values())

    def extras_of(self, file: TensorFile) -> Mapping[str, Extra]:
        return reading.extras if (reading := self.readings.get(file.path)) else {}

    @property
    def layout(self) -> Layout | None:
        """The layout of the first file that has one, even if it could not be followed."""
        faulty = (each.layout for each in self.faults.values() if each.layout)
        return next((each.layout for each in self.readings.values()), next(faulty, None))
