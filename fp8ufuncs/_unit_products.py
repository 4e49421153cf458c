"""Checks the operands of `f8.mma.matmul`, and brings them to the form that the kernel takes."""

from __future__ import annotations

from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._base.known_dtypes import as_array
from ._gpu.unit_kernel import UnitKernel
from ._gpu.units import OTHER_NAMES, UNITS, Unit
from ._native.engine import DefaultModes, thread_count
from ._scaled.array import QuantizedArray
from ._scaled.blocks import Shape
from ._scaled.decoding import both_levels
from ._scaled.flat import FLOAT32, check_real

_WIDEST_VECTOR = 64  # the most columns that a kernel works on at once
_PRODUCTS_AT_ONCE = 2**32  # for each thread, so that Ctrl-C is noticed within about a second
_FEWEST_ROWS_AT_ONCE = 128

_kernel_for = cache(UnitKernel)


class _ByName(dict[str, Unit]):
    """A dict of units that also finds them by their other names, which it does not list."""

    def __missing__(self, name: str) -> Unit:
        return self[OTHER_NAMES[name]]


def units() -> dict[str, Unit]:
    """Describe the GPU matrix units that ``matmul`` can imitate.

    Returns
    -------
    dict
        A read-only record for each unit, by name. ``"gfx942"`` is not listed, but finds the same
        record as ``"gfx940"``. These fields are the most useful, and ``help`` on a record explains
        the others:

        - ``instruction``: the GPU instruction that uses the unit.
        - ``formats``: the two fp8 dtypes that it multiplies.
        - ``step``: the number of products that it adds at a time.
        - ``evidence``: how much of its behaviour has been confirmed by results from real GPUs.

    Examples
    --------
    >>> import fp8ufuncs as f8
    >>> list(f8.mma.units())
    ['gfx940', 'gfx12', 'sm89', 'sm90', 'sm100_mma_sync', 'sm100_tcgen05']
    >>> hopper = f8.mma.units()["sm90"]
    >>> hopper.instruction, hopper.step, [str(dtype) for dtype in hopper.formats]
    ('wgmma', 32, ['fp8_e4m3fn', 'fp8_e5m2'])
    """
    return _ByName(UNITS)


def matmul(
    a: ArrayLike | QuantizedArray,
    b: ArrayLike | QuantizedArray,
    c: ArrayLike | None = None,
    *,
    unit: str,
    promote_every: int | None = None,
    scale_a: ArrayLike | None = None,
    scale_b: ArrayLike | None = None,
) -> NDArray[np.float32]:
    """Compute ``a @ b + c`` in float32, adding up the products as a GPU's matrix unit does.

    Parameters
    ----------
    a, b : array_like or QuantizedArray
        Matrices of the shapes (M, K) and (K, N). Each may have either fp8 format of the unit. A
        ``QuantizedArray`` brings its own scales, and no chunk of K may span two of its blocks.
    c : array_like, optional
        The values to which the product is added, by default zero. They are cast to float32 and
        broadcast to (M, N).
    unit : str
        The matrix unit to imitate. AMD's are ``"gfx940"`` or ``"gfx942"`` (MI300), and ``"gfx12"``
        (RDNA4). NVIDIA's are ``"sm89"`` (Ada), ``"sm90"`` (Hopper), and ``"sm100_mma_sync"`` and
        ``"sm100_tcgen05"`` (B200). MI300 takes ``fp8_e4m3fnuz`` and ``fp8_e5m2fnuz``. All the
        others take ``fp8_e4m3fn`` and ``fp8_e5m2``.
    promote_every : int, optional
        Splits K into G chunks of this length, as kernels do to keep the error small. The unit adds
        up each chunk from zero, and that sum is scaled and added to ``c`` in ordinary float32. The
        length must be a multiple of the unit's ``step``. By default, all of K is one chunk if there
        are scales. With no scales either, the unit's own sum starts from ``c``.
    scale_a, scale_b : float or array_like, optional
        The sum of chunk ``g`` for row ``i`` and column ``j`` is multiplied by
        ``scale_a[i, g] * scale_b[g, j]``. Each is a number, or a matrix that broadcasts to (M, G)
        for ``scale_a`` and to (G, N) for ``scale_b``. The default is 1.

    Returns
    -------
    numpy.ndarray
        A new float32 matrix of the shape (M, N). Its bits are the same on every CPU.

    Raises
    ------
    ValueError
        If the unit is unknown, an operand has a format or a shape that does not suit,
        ``promote_every`` does not suit the unit or the blocks, or a scale is given for a
        ``QuantizedArray``.
    TypeError
        If ``c`` or a scale does not hold real numbers.

    See Also
    --------
    units : The formats and the step of each unit, and the evidence for its behaviour.

    Examples
    --------
    Once its sum has reached 16384, Hopper's unit drops every further 1. Chunks avoid that:

    >>> import numpy as np
    >>> import fp8ufuncs as f8
    >>> ones = np.ones((1, 20000), f8.fp8_e4m3fn)
    >>> f8.mma.matmul(ones, ones.T, unit="sm90").tolist()
    [[16384.0]]
    >>> f8.mma.matmul(ones, ones.T, unit="sm90", promote_every=128).tolist()
    [[20000.0]]
    """
    chosen = _unit_named(unit)
    a_codes, b_codes = _codes_of("a", a, chosen), _codes_of("b", b, chosen)
    (rows, depth), columns = a_codes.shape, b_codes.shape[1]
    if len(b_codes) != depth:
        raise ValueError(
            f"a must have as many columns as b has rows, but their shapes are {a_codes.shape} and "
            f"{b_codes.shape}"
        )
    result = np.array(_broadcast("c", 0 if c is None else c, (rows, columns), "M, N"), order="C")

    is_scaled = any(isinstance(each, QuantizedArray) for each in (a, b))
    if promote_every is None and scale_a is None and scale_b is None and not is_scaled:
        _add_product(chosen, a_codes, b_codes, result)
        return result

    chunk = _chunk_length(promote_every, depth, chosen)
    count = 1 if promote_every is None else -(-depth // chunk)
    scales = (
        _scales_of("a", a, scale_a, (rows, count), 1, chunk),
        _scales_of("b", b, scale_b, (count, columns), 0, chunk),
    )
    _add_product(chosen, a_codes, b_codes, result, chunk, scales)
    return result


def _unit_named(name: str) -> Unit:
    try:
        return units()[name]
    except (KeyError, TypeError):
        choices = ", ".join(sorted([*UNITS, *OTHER_NAMES]))
        raise ValueError(f"unit must be one of {choices}, not {name!r}") from None


def _codes_of(name: str, operand: ArrayLike | QuantizedArray, unit: Unit) -> NDArray[Any]:
    codes = operand.codes if isinstance(operand, QuantizedArray) else as_array(operand)
    if codes.dtype not in unit.formats:
        raise ValueError(
            f"{name} must be {unit.formats[0]} or {unit.formats[1]} for the unit {unit.name}, "
            f"not {codes.dtype}"
        )
    if codes.ndim != 2:
        raise ValueError(f"{name} must be a matrix, not an array of the shape {codes.shape}")
    return codes


def _broadcast(name: str, given: ArrayLike, shape: Shape, letters: str) -> NDArray[np.float32]:
    array = as_array(given)
    check_real(array.dtype)
    with np.errstate(all="ignore"), DefaultModes():
        array = array.astype(FLOAT32, copy=False)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} must broadcast to ({letters}), which is {shape}, but it is {array.shape}"
        ) from None


def _chunk_length(promote_every: int | None, depth: int, unit: Unit) -> int:
    if promote_every is None:
        return max(depth, 1)
    if not isinstance(promote_every, Integral) or promote_every < 1 or promote_every % unit.step:
        raise ValueError(
            f"promote_every must be a positive multiple of {unit.step}, which is the step of "
            f"{unit.name}, not {promote_every!r}"
        )
    return min(int(promote_every), max(depth, 1))


def _scales_of(
    side: str,
    operand: ArrayLike | QuantizedArray,
    given: ArrayLike | None,
    shape: Shape,
    k_axis: int,
    chunk: int,
) -> NDArray[np.float32]:
    name, letters = f"scale_{side}", "M, G" if k_axis else "G, N"
    if isinstance(operand, QuantizedArray):
        if given is not None:
            raise ValueError(
                f"{side} is a QuantizedArray and has its own scales: leave out {name}, or pass "
                f"{side}.codes"
            )
        return _own_scales(side, operand, k_axis, chunk)
    scales = as_array(1 if given is None else given)
    if scales.ndim == 1:
        raise ValueError(
            f"{name} is a vector, which could lie along either axis of ({letters}): pass "
            f"{name}[:, None] or {name}[None, :]"
        )
    return _broadcast(name, scales, shape, letters)


def _own_scales(side: str, array: QuantizedArray, k_axis: int, chunk: int) -> NDArray[np.float32]:
    """The array's scales as a matrix, with one for each chunk of K in each row or column."""
    depth, length = array.shape[k_axis], array.block[k_axis]
    if length < depth and length % chunk:
        raise ValueError(
            f"a chunk of {chunk} products would span two blocks of {side}, whose block is "
            f"{array.block}: promote_every must divide {length}"
        )
    places = [
        np.arange(0, size, chunk if axis == k_axis else 1) // min(array.block[axis], max(size, 1))
        for axis, size in enumerate(array.shape)
    ]
    with DefaultModes():  # the least e8m0 scale is subnormal in float32, and must not be flushed
        return both_levels(array.scales, array._tensor_scale)[np.ix_(*places)]


def _add_product(
    unit: Unit,
    a: NDArray[Any],
    b: NDArray[Any],
    result: NDArray[np.float32],
    chunk: int = 0,
    scales: tuple[NDArray[np.float32], ...] = (),
) -> None:
    if not (a.size and b.size):
        return
    # Too few columns would leave vectors part empty. The transposed product has the same bits.
    if result.shape[1] < min(len(result), _WIDEST_VECTOR):
        a, b, result, scales = b.T, a.T, result.T, tuple(each.T for each in scales[::-1])
    at_once = max(_PRODUCTS_AT_ONCE * thread_count() // b.size, _FEWEST_ROWS_AT_ONCE)
    for top in range(0, len(a), at_once):
        rows = slice(top, top + at_once)
        own_scales = (scales[0][rows], scales[1]) if scales else ()
        _kernel_for(unit).add_product(a[rows], b, result[rows], chunk, *own_scales)
