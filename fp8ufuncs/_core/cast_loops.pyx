"""The loops of casts. NumPy calls one for each row of a slice, so short runs skip the job."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memmove, memset

from .engine cimport scalar_kernel
from .kernels cimport F8_AS_IS, f8_clobbers, f8_operand, f8_raise_status
from .loops cimport KernelLoop
from .numpy_api cimport npy_intp

import warnings

from numpy.exceptions import ComplexWarning


cdef enum:
    FEWEST_TO_ENCODE_IN_A_JOB = 16
    FEWEST_TO_DECODE_IN_A_JOB = 64

ctypedef unsigned (*Kernel)(const void *parameters, char **operands, size_t count) noexcept nogil


cdef inline bint are_apart(char **data, npy_intp count) noexcept nogil:
    """For contiguous runs whose items have at most 8 bytes."""
    return <size_t>data[0] - <size_t>data[1] + 8 * count >= <size_t>(16 * count)


cdef class EncodingLoop(KernelLoop):
    cdef Kernel on_one_lane

    def __init__(self, kernel, parameters, inputs, outputs):
        KernelLoop.__init__(self, kernel, parameters, inputs, outputs)
        self.on_one_lane = <Kernel>scalar_kernel(self.template.kernel)

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0], width = self.template.operands[0].width
        cdef bint is_contiguous = strides[0] == width and strides[1] == 1
        if count < FEWEST_TO_ENCODE_IN_A_JOB and is_contiguous and are_apart(data, count):
            f8_raise_status(self.on_one_lane(self.template.parameters, data, count))
            return 0
        return KernelLoop.run(self, data, dimensions, strides)


cdef class Float32Loop(KernelLoop):
    """From codes to float32. `bits` has the result for each code."""

    cdef uint32_t bits[256]

    def __init__(self, kernel, parameters, bits):
        KernelLoop.__init__(self, kernel, parameters, [1], [4])
        self.bits = bits

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp i, count = dimensions[0]
        cdef uint8_t *codes = <uint8_t *>data[0]
        cdef char *values = data[1]
        cdef bint is_contiguous = strides[0] == 1 and strides[1] == 4
        if count < FEWEST_TO_DECODE_IN_A_JOB and is_contiguous and are_apart(data, count):
            for i in range(count):
                memcpy(values + 4 * i, &self.bits[codes[i]], 4)
            return 0
        return KernelLoop.run(self, data, dimensions, strides)


cdef class CopyLoop(KernelLoop):
    """Its kernel, which must change nothing, is left for overlaps that need care."""

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef char *source = data[0]
        cdef char *result = data[1]
        cdef npy_intp i, count = dimensions[0]
        cdef npy_intp source_stride = strides[0], result_stride = strides[1]
        cdef f8_operand read = f8_operand(source, source_stride, 1, F8_AS_IS)
        cdef f8_operand written = f8_operand(result, result_stride, 1, F8_AS_IS)
        if source_stride == result_stride == 1:
            memmove(result, source, count)
        elif f8_clobbers(&written, &read, count):
            KernelLoop.run(self, data, dimensions, strides)
        elif source_stride == 0 and result_stride == 1:
            memset(result, source[0], count)
        else:
            for i in range(count):
                result[i * result_stride] = source[i * source_stride]
        return 0


cdef class RealPartLoop(KernelLoop):
    """A cast that reads the first half of each complex item."""

    cdef int prepare(self) except -1:
        warnings.warn("Casting complex values to real discards the imaginary part", ComplexWarning)
        return 0
