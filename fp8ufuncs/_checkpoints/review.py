"""Decides whether a source's codes mean what we take them to mean, and refuses them if in doubt.

Codes that have lost their scales look like weights, but may be thousands of times too large.
docs/refusals.md gives the rules. They look at the whole source for signs of trouble, but object
only to tensors that were picked, and never to those that our own metadata describes.
"""

import itertools
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .._base.known_dtypes import WIDE_FLOATS
from .._io.errors import FileFormatError, bad_file, without_advice
from .._io.stored import TensorFile
from . import descriptions
from .advice import GIVE_FOLDER, OTHER_LIBRARY
from .checkpoint import FORMS, TRANSFORMERS, Checkpoint, Fault, Reading
from .codes import (
    SCALED_MAGNITUDE,
    Companions,
    Member,
    is_cache_scale,
    is_named_as_scale,
    looks_scaled,
    usual_scale_names,
)
from .descriptions import Folder, is_named_as_shard
from .folders import is_safetensors
from .layouts.record import USUAL_SUFFIXES

# An unknown setting with such a name is likely to change what the codes mean.
_OF_MEANING = re.compile(r"(method|algo|format|fmt|axis|layout|order)\w*$")
_PAIR = (
    "If this is a part of a model, give its folder, with its config.json. Otherwise pair the "
    "codes with their scales in Python, with fp8ufuncs.QuantizedArray"
)


class _Doubt(NamedTuple):
    path: Path
    cause: str  # the summary's notes repeat it, so it is a part of what `--json` prints
    advice: str
    is_firm: bool = True  # if not, it is only a note where codes are small and undescribed


class Review:
    """Applies the rules to one source.

    With `is_quick`, the folder around a single file is listed only if the file looks like a model.
    """

    def __init__(self, source: Checkpoint, *, is_quick: bool = False) -> None:
        self._source, self._is_quick = source, is_quick
        self._readings = source.distinct_readings
        self._members = [
            Member(name, tensor, file)
            for file in source.whole.files
            for name, tensor in file.tensors.items()
        ]
        self._names = {each.name: each for each in self._members}
        self._picked = {name for file in source.files for name in file.tensors}
        self._foreign = [each for each in self._members if not each.tensor.is_ours]
        self._fp8 = [
            each
            for each in self._foreign
            if each.is_fp8 and each.name not in source.extras_of(each.file)
        ]
        self._unscaled = [each for each in self._fp8 if not each.tensor.scaling]
        self._packed = [each for each in self._foreign if each.is_packed]
        # Wider integers can be packed codes too, but outside a layer they are likely to be data.
        self._codes = self._fp8 + [
            each
            for each in self._foreign
            if each.is_packed or (each.is_integer_weight and each.layer)
        ]
        self._companions = Companions(self._codes, self._members)
        self._folder_at = cache(self._look_into)

    def check(self, way_out: str = "", *, judges_magnitudes: bool = True) -> list[str]:
        """Refuses codes that may not be what they seem. Returns notes of any lesser doubts."""
        if self._fault:
            raise self._fault.error
        if not (doubts := self._doubts):
            return []
        is_firm = any(each.is_firm for each in doubts) or self._is_described
        unscaled = (each.tensor for each in self._unscaled)
        if is_firm or (judges_magnitudes and any(map(looks_scaled, unscaled))):
            raise _refusal(doubts, way_out)
        if not judges_magnitudes:
            return self.notes()
        return [
            f"{_sentence(doubts)} No code reaches {SCALED_MAGNITUDE}, so the codes were taken as "
            "values that were cast without scales."
        ]

    def notes(self) -> list[str]:
        """The doubts as notes, for callers such as `inspect` that show codes and refuse nothing."""
        if not (self._fault or self._doubts):
            return []
        cause = f"{without_advice(self._fault.error)}." if self._fault else _sentence(self._doubts)
        return [f"{cause} So the values may not be the real ones."]

    def warning(self) -> str | None:
        """The warning for `f8.load`, which gives bare codes where it cannot find their scales."""
        codes = next((each for each in self._codes if not each.tensor.scaling), None)
        if codes and self._is_described and self._doubts:
            return (
                f"{self._source.path} is described as quantized, but codes such as {codes.name!r} "
                "are given unscaled. fp8ufuncs.load_model pairs them with their scales, or says "
                "why it cannot."
            )
        if any(_OF_MEANING.search(key) for _, key, _ in self._unknown_settings()):
            return next(iter(self.notes()), None)
        return None

    def check_for_quantizing(self) -> list[str]:
        """Refuses a described source that `quantize` cannot copy whole. Returns notes of doubts."""
        if self._fault:
            raise self._fault.error
        if self._readings and self._source.config is None and self._picks_quantized:
            raise bad_file(
                self._readings[0].path,
                f"describes weights that are already quantized, in the "
                f"{self._readings[0].layout.name} layout: use `fp8ufuncs requantize`, or quantize "
                "the original weights",
            )
        if not self._doubts:
            return []
        if self._is_described:
            raise _refusal(self._doubts, "If nothing in it is quantized, remove its description")
        return [f"{_sentence(self._doubts)} Such codes were copied, and may need their scales."]

    @cached_property
    def scales(self) -> set[str]:
        """The names of tensors that belong to a quantization, and so must keep their values."""
        found = self._companions.names | {scales for scales, _ in self._usual_pairs()}
        for each in self._members:
            # In a shard, the codes that a scale belongs to may be in another file.
            is_stray = is_named_as_scale(each.name) and self._is_described_shard(each.file)
            if is_stray or is_cache_scale(each):
                found.add(each.name)
        return found

    @cached_property
    def _fault(self) -> Fault | None:
        faults = (self._source.faults.get(file.path) for file in self._source.files)
        return next(filter(None, faults), None) if self._picks_quantized else None

    @cached_property
    def _picks_quantized(self) -> bool:
        """Whether the tensors that were picked may have to do with a description."""
        return self._source.picked_from is None or any(
            each.name in self._picked for each in self._members if self._may_be_quantized(each)
        )

    @cached_property
    def _doubts(self) -> list[_Doubt]:
        """The first doubt from each rule, which is enough for one line of error."""
        rules = [
            itertools.chain(self._packed_codes(), self._codes_of_other_types()),
            self._unread_descriptions(),
            self._unexplained_companions(),
            itertools.chain(self._parts_of_models(), self._undescribed_codes()),
        ]
        return [doubt for rule in rules if (doubt := next(rule, None))]

    def _packed_codes(self) -> Iterator[_Doubt]:
        for codes in self._packed:
            for other in self._companions.of(codes):
                is_converted = other in self._picked and self._names[other].tensor.holds_codes
                if codes.name in self._picked or is_converted:
                    cause = (
                        f"{codes.name!r} is {codes.tensor.data.dtype} and has {other!r} beside it, "
                        "so it seems to hold packed or integer codes that no known layout describes"
                    )
                    yield _Doubt(codes.file.path, cause, OTHER_LIBRARY)

    def _codes_of_other_types(self) -> Iterator[_Doubt]:
        """Doubts an integer or wide tensor with scales, if those would be dropped or widened."""
        for each in self._foreign:
            is_integer, dtype = each.is_integer_matrix, each.tensor.data.dtype
            is_read = each.file.path in self._source.readings
            if not (is_integer or (is_read and dtype in WIDE_FLOATS)):
                continue
            stems = dict.fromkeys([each.name, each.name.removesuffix("_packed")])
            for scales in (stem + suffix for stem in stems for suffix in USUAL_SUFFIXES):
                if scales not in self._picked:
                    continue
                matters = is_read or self._names[scales].tensor.holds_codes
                if matters and (is_integer or looks_scaled(each.tensor)):
                    cause = f"{scales!r} seems to scale {each.name!r}, which is {dtype} and not fp8"
                    yield _Doubt(each.file.path, cause, OTHER_LIBRARY)

    def _unread_descriptions(self) -> Iterator[_Doubt]:
        source, files = self._source, self._files_with_codes
        key, settings = source.form.key_in(source.config or {}) or (None, None)
        is_followed = any(each.key for each in self._readings)
        if files or len(self._foreign) == len(self._members):  # skip a source that we quantized
            for reading, name, value in self._unknown_settings():
                cause = f"{f'its {key}' if is_followed else 'it'} has the unknown setting {name!r}"
                advice = f"{OTHER_LIBRARY}. If that does not affect the weights, remove it"
                yield _Doubt(reading.path, f"{cause}: {value!r:.80}", advice)
            for name, value in descriptions.settings_in(source.config or {}):
                is_weighed = descriptions.is_usual_key(name) or (files and not is_followed)
                if is_weighed and not (is_followed and value == settings):
                    yield _unread(source.path, f"the key {name!r} of {source.form.config}")
        # Where a folder has several descriptions, that in config.json wins.
        if not (is_followed and source.form is TRANSFORMERS) and self._picks_quantized:
            for file in files:
                yield from (_unread(file.path, each) for each in self._unread_around(file))

    def _unread_around(self, file: TensorFile) -> Iterator[str]:
        reading = self._source.readings.get(file.path)
        for key in descriptions.describing_keys(file, self._companions):
            if not (reading and key in reading.description.metadata_keys):
                yield f"the metadata key {key!r}"
        for name in descriptions.marker_tensors(file):
            if not (reading and name in reading.description.markers):
                yield f"the tensor {name!r}"
        if self._source.is_folder and not file.is_bare:
            read = [reading.layout.side_file] if reading else []
            if reading and self._source.config is not None:  # ignore a second form's config
                read += [form.config for form in FORMS]
            found = self._beside(file).descriptions
            yield from (words for name, words in found if name.lower() not in read)

    def _unexplained_companions(self) -> Iterator[_Doubt]:
        for scales, codes in self._usual_pairs():
            if codes.name in self._picked:
                cause = f"{scales!r} seems to scale {codes.name!r}"
                if self._is_described:
                    yield _Doubt(codes.file.path, cause, OTHER_LIBRARY)
                else:
                    yield _Doubt(codes.file.path, f"{cause}, but nothing says how", _PAIR)
        for codes in self._fp8:
            reading = self._source.readings.get(codes.file.path)
            for other in self._companions.of(codes) if codes.name in self._picked else ():
                if not (reading and reading.explains(other)):
                    cause = f"{other!r} may change what the codes in {codes.name!r} mean"
                    yield _Doubt(codes.file.path, cause, OTHER_LIBRARY, is_firm=False)

    def _parts_of_models(self) -> Iterator[_Doubt]:
        """Doubts a model's codes that have no scales, as those may be in a file that is unread."""
        source = self._source
        for codes in self._unscaled if source.is_folder else self._codes:
            if codes.name not in self._picked or codes.file.is_bare or codes.tensor.scaling:
                continue
            name, path, folder = codes.name, codes.file.path, self._beside(codes.file)
            is_shard = codes.is_fp8 and self._is_shard(codes.file)
            if source.is_folder:
                if is_shard or source.config is not None or folder.has_model_of(path):
                    cause = f"{name!r} is an fp8 weight of a model, but is paired with no scales"
                    yield _Doubt(path, cause, OTHER_LIBRARY, is_firm=False)
            elif is_shard:
                cause = f"{name!r} is paired with no scales, and this is one shard of a model"
                yield _Doubt(path, cause, GIVE_FOLDER, is_firm=False)
            elif folder.descriptions:
                cause = f"{name!r} is paired with no scales, despite {folder.descriptions[0][1]}"
                yield _Doubt(path, cause, GIVE_FOLDER)

    def _undescribed_codes(self) -> Iterator[_Doubt]:
        """Doubts large codes that a description omits. Small ones may simply have been cast."""
        for name, tensor, file in self._unscaled:
            if file.path in self._source.readings and name in self._picked and looks_scaled(tensor):
                cause = f"{name!r} fills fp8's range, but the description gives it no scales"
                yield _Doubt(file.path, cause, OTHER_LIBRARY)

    def _unknown_settings(self) -> Iterator[tuple[Reading, str, Any]]:
        for each in self._readings:
            found = descriptions.unknown_settings(each.description.settings, each.layout)
            yield from ((each, key, value) for key, value in found)

    def _usual_pairs(self) -> Iterator[tuple[str, Member]]:
        for each in self._members:
            if each.tensor.holds_codes and not each.tensor.scaling:
                names = usual_scale_names(each.name)
                yield from ((name, each) for name in names if name in self._names)

    def _may_be_quantized(self, member: Member) -> bool:
        is_bytes = member.is_integer_matrix and member.tensor.data.dtype.itemsize == 1
        is_checkpoint = is_safetensors(member.file.path)
        is_narrow = member.is_fp8 or member.is_integer_weight or (is_bytes and is_checkpoint)
        return not member.tensor.is_ours and (is_narrow or member.name in self._companions.names)

    @cached_property
    def _files_with_codes(self) -> list[TensorFile]:
        """Every file if any has others' codes, as a marker may lie apart from its codes."""
        return self._source.whole.files if any(map(self._may_be_quantized, self._foreign)) else []

    @cached_property
    def _is_described(self) -> bool:
        if self._readings or any(self._unread_descriptions()):
            return True
        return any(
            self._beside(each.file).descriptions for each in self._codes if not each.file.is_bare
        )

    def _is_shard(self, file: TensorFile) -> bool:
        return is_named_as_shard(file.path) or file.path.name in self._beside(file).shards

    def _is_described_shard(self, file: TensorFile) -> bool:
        return self._is_shard(file) and bool(self._beside(file).descriptions)

    def _beside(self, file: TensorFile) -> Folder:
        return self._folder_at(file.path.parent)

    def _look_into(self, path: Path) -> Folder:
        has_layers = any(each.layer is not None or each.stack for each in self._codes)
        return Folder(path, is_listed=not self._is_quick or self._source.is_folder or has_layers)


def _unread(path: Path, description: str) -> _Doubt:
    return _Doubt(path, f"{description} describes a layout that is not supported", OTHER_LIBRARY)


def _causes(doubts: list[_Doubt]) -> str:
    return "; ".join(each.cause for each in doubts)


def _sentence(doubts: list[_Doubt]) -> str:
    return f"In {doubts[0].path}, {_causes(doubts)}."


def _refusal(doubts: list[_Doubt], last_words: str) -> FileFormatError:
    advice = dict.fromkeys(each.advice for each in doubts)
    return bad_file(doubts[0].path, ". ".join(filter(None, [_causes(doubts), *advice, last_words])))
