"""The loop of a ufunc whose last input has a small range, as one that selects a byte does."""

from libc.stdint cimport int64_t, uint64_t

from .engine cimport run_job
from .kernels cimport f8_job
from .loops cimport KernelLoop
from .numpy_api cimport npy_intp

from . import engine

_CONVERSION_BY_CHOICES = {
    2: "half_selector_to_shift", 4: "byte_selector_to_shift", 2**16: "int64_to_uint16"
}


cdef class SelectorLoop(KernelLoop):
    """The last input is an int64, which must be below `choices`."""

    cdef str name
    cdef uint64_t choices

    def __init__(self, kernel, parameters, inputs, outputs, *, str name, int choices):
        KernelLoop.__init__(self, kernel, parameters, inputs, outputs)
        conversion = engine.CONVERSIONS.index(_CONVERSION_BY_CHOICES[choices])
        self.template.operands[len(inputs) - 1].conversion = conversion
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
