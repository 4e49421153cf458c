"""A source, with what its description says of it."""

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
    keys: Sequence[str]  # where the config may describe a layout; the first that it has wins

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
    blockings: Sequence[Blocking]  # all of the description's that fit its scales
    formats: Sequence[str] | None  # that the description allows
    scheme: NamedScheme | None = None  # of packed codes


class Extra(NamedTuple):
    """A tensor that belongs to a layout, though no weight needs it."""

    owner: str  # a layer, or an attention module
    part: str | None  # what it scales, such as "input" or "k"; None if it scales no activations
    use: Use = Use.NOT_E4M3
    is_of_attention: bool = False
    is_inverse: bool = False


@dataclass(frozen=True)
class Reading:
    """What one description says of the tensors that it covers."""

    layout: Layout
    description: Description
    path: Path  # of the file that holds the description
    key: str | None  # of the config, if the description is there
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
    form: Form = TRANSFORMERS
    readings: Mapping[Path, Reading] = field(default_factory=dict)  # by the file of tensors
    faults: Mapping[Path, Fault] = field(default_factory=dict)
    # The JSON that takes the place of some of its other files, or None to leave one out.
    new_files: Mapping[Path, Any] = field(default_factory=dict)

    @property
    def is_model(self) -> bool:
        """Whether its files share one set of names, and come with other files."""
        return self.config is not None or self.has_index

    @property
    def distinct_readings(self) -> list[Reading]:
        """The files of a model share one."""
        return list({id(each): each for each in self.readings.values()}.values())

    def extras_of(self, file: TensorFile) -> Mapping[str, Extra]:
        return reading.extras if (reading := self.readings.get(file.path)) else {}

    @property
    def layout(self) -> Layout | None:
        """That of the first file that has one."""
        faulty = (each.layout for each in self.faults.values() if each.layout)
        return next((each.layout for each in self.readings.values()), next(faulty, None))
