"""The loop of a ufunc whose last input selects a part of a word."""

from libc.stdint cimport int64_t, uint64_t

from .engine cimport run_job
from .kernels cimport F8_BYTE_SELECTOR_TO_SHIFT, F8_HALF_SELECTOR_TO_SHIFT, f8_job
from .loops cimport KernelLoop
from .numpy_api cimport npy_intp


cdef class SelectorLoop(KernelLoop):
    """Selectors are int64, and other operands 4 bytes wide. `choices` is 2 or 4."""

    cdef str name
    cdef uint64_t choices

    def __init__(self, kernel, parameters, int inputs, int outputs, *, str name, int choices):
        KernelLoop.__init__(self, kernel, parameters, [4] * (inputs - 1) + [8], [4] * outputs)
        self.template.operands[inputs - 1].conversion = (
            F8_BYTE_SELECTOR_TO_SHIFT if choices == 4 else F8_HALF_SELECTOR_TO_SHIFT
        )
        self.name, self.choices = name, choices

    cdef int check(self, char *selectors, npy_intp stride, npy_intp count) except -1 nogil:
        cdef npy_intp i
        cdef uint64_t all_bits = 0
        for i in range(count if stride else 1):
            all_bits |= (<uint64_t *>(selectors + i * stride))[0]
        if all_bits < self.choices:
            return 0
        while (<uint64_t *>selectors)[0] < self.choices:
            selectors += stride
        with gil:
            raise ValueError(
                f"{self.name} must be from 0 to {self.choices - 1}, not {(<int64_t *>selectors)[0]}"
            )

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef f8_job job
        self.describe(&job, data, dimensions[0], strides)
        self.check(data[job.inputs - 1], strides[job.inputs - 1], dimensions[0])
        return run_job(&job)
