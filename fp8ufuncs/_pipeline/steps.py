"""What a command does to one tensor, a piece at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.formats import Format
from .._base.known_dtypes import DTYPES, Descriptor, required_format
from .._dtypes.conversions import converter_for
from .._io import entries
from .._io.entries import Chunk, Entry, chunks_of, chunks_of_tensor_scale
from .._io.errors import FileFormatError, bad_file
from .._io.raw import Raw
from .._io.stamps import Stamp
from .._io.stored import Scaling, Tensor, TensorScaleForm
from .._scaled.accuracy import Errors, errors_of_codes
from .._scaled.blocks import Shape, block_keeping
from .._scaled.choosing import finite_peak, with_tensor_scale
from .._scaled.decoding import Coded, FlatScaled, with_last_axes_swapped
from .._scaled.encoding import Quantization
from .._scaled.flat import FLOAT32, FlatData, swapped_shape, working_dtype
from .._scaled.named import E8M0, TWO_LEVEL, NamedScheme
from .._scaled.requantizing import keeps_values, recoder, requantizing_scheme, rescaled
from .._scaled.scheme import ScaleRounding, Scheme
from .._scaled.tiling import Piece

_Results: TypeAlias = Iterator[tuple[Chunk, Errors]]


@dataclass
class SharedPeak:
    """The largest finite magnitude in several tensors, which are read when it is first wanted."""

    tensors: list[Tensor]
    scheme: Scheme

    @cached_property
    def value(self) -> float:
        peaks = []
        for tensor in self.tensors:
            with tensor.opened() as flat:
                peaks.append(finite_peak(flat, self.scheme))
        return max(peaks)


@dataclass
class Step:
    """How one tensor is converted or copied. `dtype` and `scaling` are those of the result."""

    tensor: Tensor
    dtype: Descriptor
    scaling: Scaling | None
    # Takes the tensor's items. If there is a scheme, it may also take scales to use for them.
    work: Callable[..., _Results]
    reason: str | None = None  # why the tensor is kept as it is, or None if it is converted
    scheme: Scheme | None = None  # set only if the step chooses new scales
    shared_peak: SharedPeak | None = None  # set if it shares its tensor scale with other layers

    @property
    def entry(self) -> Entry:
        """The result's type, shape and scaling as a writer takes them, but with no data."""
        return Entry(self.dtype, self.tensor.data.shape, (), self.scaling)

    @property
    def stamps(self) -> list[Stamp]:
        tensors = self.shared_peak.tensors if self.shared_peak else [self.tensor]
        return [stamp for tensor in tensors for stamp in tensor.stamps]

    @property
    def is_long_copy(self) -> bool:
        data = self.tensor.data
        is_in_order = isinstance(data, Raw) and not (data.member or data.fortran_order)
        return bool(self.reason) and is_in_order and data.nbytes >= entries.COPIED_AT_ONCE

    @property
    def needs_peak(self) -> bool:
        return bool(self.scheme and self.scheme.needs_tensor_scale)

    def with_peak(self, peak: float) -> "Step":
        """The step with its tensor scale fixed, from the largest finite magnitude `peak`."""
        assert self.scheme
        return quantizing(self.tensor, with_tensor_scale(self.scheme, peak), self.scaling)

    def tensor_scale(self) -> float | None:
        """The result's tensor scale, or None if it has none."""
        if not (self.scaling and self.scaling.tensor_scale):
            return None
        return self.scheme.tensor_scale if self.scheme else self.tensor.read_tensor_scale()

    def all_chunks(self, source: FlatData) -> _Results:
        """All that a file stores for the result, with the axes swapped if its layout says so."""
        step = self
        if self.scheme and self.needs_peak:
            shared = self.shared_peak
            step = self.with_peak(shared.value if shared else finite_peak(source, self.scheme))
        for chunk in chunks_of_tensor_scale(step.dtype, step.tensor_scale()):
            yield chunk, Errors()
        if step.scaling and step.scaling.packing.is_swapped:
            source = with_last_axes_swapped(source)
            if step.scheme:
                scaling = replace(step.scaling, block=swapped_shape(step.scaling.block))
                step = quantizing(step.tensor, step.scheme, scaling)
        yield from step.work(source)


@contextmanager
def naming(path: Path, name: str | None = None) -> Iterator[None]:
    """Puts the names of the file and the tensor in front of an error that names no file yet."""
    try:
        yield
    except FileFormatError:
        raise
    except (OverflowError, TypeError, ValueError) as error:
        raise bad_file(path, f"tensor {name!r}: {error}" if name else str(error)) from None


def keeping(tensor: Tensor, reason: str) -> Step:
    return Step(tensor, tensor.data.dtype, tensor.scaling, _copy, reason)


def quantizing(tensor: Tensor, scheme: Scheme, scaling: Scaling | None) -> Step:
    dtype = DTYPES[scheme.format]
    if not scaling:
        return Step(tensor, dtype, None, partial(_convert, dtype))
    return Step(tensor, dtype, scaling, partial(_quantize, scheme, scaling.block), scheme=scheme)


def dequantizing(tensor: Tensor, dtype: Descriptor) -> Step:
    return Step(tensor, dtype, None, partial(_dequantize, dtype))


def scaling_for(scheme: Scheme, shape: Shape, original: Descriptor | None) -> Scaling:
    """How to store the scales that `scheme` makes, under our own names and not a layout's."""
    form = TensorScaleForm() if scheme.scale_dtype == TWO_LEVEL else None
    return Scaling(scheme.block_for(shape), scheme.scale_dtype, original, tensor_scale=form)


def requantizing(
    tensor: Tensor,
    target: Format | NamedScheme,
    scale_rounding: ScaleRounding | None,
    search: bool,
    new_suffix: str | None,
) -> Step:
    """If `new_suffix` is given, codes that have no scale get one, whose name has that suffix."""
    scaling, source, shape = tensor.scaling, required_format(tensor.data.dtype), tensor.data.shape
    if not scaling and new_suffix:
        scaling = Scaling(block_keeping(shape), FLOAT32, suffix=new_suffix)
    elif scaling and source.is_narrow and scaling.names:
        scaling = scaling.without_layout()
    block, scale_dtype = (scaling.block, scaling.dtype) if scaling else (None, FLOAT32)
    has_powers = (target.scale_dtype if isinstance(target, NamedScheme) else scale_dtype) == E8M0
    scheme = requantizing_scheme(
        target, block, scale_dtype, scale_rounding if has_powers else None, search
    )
    if not scaling:
        return quantizing(tensor, scheme, None)
    if keeps_values(source, shape, scaling.block, scaling.dtype, scheme):
        work = partial(_recode, source, scheme.format)
        return Step(tensor, DTYPES[scheme.format], scaling, work)
    new = scaling_for(scheme, shape, scaling.original)
    if (new.block, new.dtype) != (block, scale_dtype):
        scaling = Scaling(new.block, new.dtype, new.original, scaling.suffix)
    return quantizing(tensor, scheme, replace(scaling, tensor_scale=new.tensor_scale))


def rescaling(tensor: Tensor, old: Format, new: Format) -> Step:
    """The step for a scale of activations, which must suit the format that the weights get."""
    return Step(tensor, tensor.data.dtype, None, partial(_rescale, old, new))


def _rescale(old: Format, new: Format, source: FlatData) -> _Results:
    return (
        (Chunk(rescaled(each.data, old, new)), _no_errors(each.data)) for each in chunks_of(source)
    )


def _copy(source: FlatData) -> _Results:
    return ((chunk, Errors()) for chunk in chunks_of(source))


def _quantize(
    scheme: Scheme, block: Shape, source: FlatData, given: NDArray[Any] | None = None
) -> _Results:
    job = Quantization(source, block, scheme, given)

    def work(piece: Piece) -> tuple[Chunk, Errors]:
        values = job.values(piece)
        coded = job.encode(piece, values)
        scales = job.scheme.first_level(coded.scales)
        return Chunk(coded.codes, scales, piece.scales.start), errors_of_codes(values, coded)

    return job.tiling.map(work)


def _convert(dtype: Descriptor, source: FlatData) -> _Results:
    wide, one = working_dtype(source.dtype), np.ones(1, FLOAT32)
    converter = converter_for(wide, dtype, None, "saturate_finite")

    def work(piece: Piece) -> tuple[Chunk, Errors]:
        assert converter
        values = source.read(piece.items).astype(wide, copy=False)
        codes, status = converter.convert(values)
        if status:
            raise ValueError(
                f"it has NaN or Inf, which {dtype} can hold only with scales: write .safetensors "
                "or .zarr, with a format such as mxfp4"
            )
        return Chunk(codes), errors_of_codes(values, Coded(piece, codes, one))

    return FlatScaled.unscaled(source).tiling.map(work)


def _scaled(source: FlatData) -> FlatScaled:
    return source if isinstance(source, FlatScaled) else FlatScaled.unscaled(source)


def _no_errors(values: NDArray[Any]) -> Errors:
    return Errors(values.size, nonfinite=values.size - int(np.count_nonzero(np.isfinite(values))))


def _recode(old: Format, new: Format, source: FlatData) -> _Results:
    scaled = _scaled(source)

    def work(piece: Piece) -> tuple[Chunk, Errors]:
        codes, _ = recoder(old, new).convert(scaled.codes.read(piece.items))
        scales = rescaled(scaled.scales.read(piece.scales), old, new)
        witnesses = codes if old.has_nan else scaled.coded(piece).restored()
        return Chunk(codes, scales, piece.scales.start), _no_errors(witnesses)

    return scaled.tiling.map(work)


def _dequantize(dtype: Descriptor, source: FlatData) -> _Results:
    scaled = _scaled(source)

    def work(piece: Piece) -> tuple[Chunk, Errors]:
        coded = scaled.coded(piece)
        values = np.empty(coded.codes.size, dtype)
        if coded.restore(values):
            raise OverflowError(f"values are too large for {dtype}: choose a wider --dtype")
        if dtype.itemsize > 2:
            return Chunk(values), _no_errors(values)
        # `errors_of_codes` assumes that the codes were rounded from the values. Here it is the
        # other way round, so its counts of saturated and flushed values must be replaced.
        flushed = np.count_nonzero((values.view("u2") << 1 == 0) & (coded.codes != 0))
        errors = errors_of_codes(values, coded)._replace(saturated=0, flushed=int(flushed))
        return Chunk(values), errors

    return scaled.tiling.map(work)
