"""Inner loops as objects, which NumPy calls for casts and ufuncs."""

from libc.string cimport memmove, memset

from .engine cimport raise_flags, run
from .kernels cimport F8_AS_IS, F8_MAX_OPERANDS, f8_clobbers, f8_operand
from .parameters cimport Table

import warnings

import numpy as np
from numpy.exceptions import ComplexWarning

from .engine import CONVERSIONS, KERNELS


# A loop lives as long as the process, so NumPy's copies of its handle need no care.
cdef void keep_handle(NpyAuxData *handle) noexcept nogil:
    pass


cdef NpyAuxData *share_handle(NpyAuxData *handle) noexcept nogil:
    return handle


cdef class Loop:
    def __cinit__(self):
        self.handle.base.free = keep_handle
        self.handle.base.clone = share_handle
        self.handle.loop = <PyObject *>self

    cdef int prepare(self) except -1:
        """Called with the GIL, once for each operation."""
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        with gil:
            raise NotImplementedError


cdef class KernelLoop(Loop):
    """Runs a kernel on operands of these widths. `conversion` applies to the first."""

    def __init__(self, kernel, Parameters parameters, inputs, outputs, conversion="as_is"):
        widths = [*inputs, *outputs]
        assert len(widths) <= F8_MAX_OPERANDS
        self.parameters = parameters
        self.template.kernel = KERNELS.index(kernel)
        self.template.parameters = parameters.pointer
        self.template.inputs, self.template.outputs = len(inputs), len(outputs)
        for i in range(len(widths)):
            self.template.operands[i].width = widths[i]
        self.template.operands[0].conversion = CONVERSIONS.index(conversion)

    cdef f8_job job_for(self, char **data, npy_intp count, npy_intp *strides) noexcept nogil:
        cdef f8_job job = self.template
        job.count = count
        for i in range(job.inputs + job.outputs):
            job.operands[i].data, job.operands[i].stride = data[i], strides[i]
        return job

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef f8_job job = self.job_for(data, dimensions[0], strides)
        raise_flags(run(&job))
        return 0


cdef class CopyLoop(KernelLoop):
    def __init__(self):
        identity = Table(np.arange(256, dtype=np.uint8))
        KernelLoop.__init__(self, identity.kernel, identity, [1], [1])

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
