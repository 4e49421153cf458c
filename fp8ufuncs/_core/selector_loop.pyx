"""The loop of a ufunc whose last input selects a part of a word."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from .engine cimport run
from .kernels cimport F8_AS_IS, F8_INT64_TO_UINT32, f8_job, f8_operand
from .loops cimport KernelLoop
from .numpy_api cimport npy_intp


cdef class SelectorLoop(KernelLoop):
    """Selectors are int64, or with `python_int` one float64. `choices` is a power of two."""

    cdef str name
    cdef int choices
    cdef bint python_int

    def __init__(
        self, kernel, parameters, int inputs, int outputs, *, str name, int choices, bint python_int
    ):
        KernelLoop.__init__(self, kernel, parameters, [4] * (inputs - 1) + [8], [4] * outputs)
        self.template.operands[inputs - 1].conversion = F8_INT64_TO_UINT32
        self.name, self.choices, self.python_int = name, choices, python_int

    cdef int refuse(self, double selector) except -1 with gil:
        raise ValueError(f"{self.name} must be from 0 to {self.choices - 1}, not {selector:.15g}")

    cdef int check(self, const f8_operand *selectors, npy_intp count) except -1 nogil:
        cdef char *data = selectors.data
        cdef npy_intp i, stride = selectors.stride
        cdef uint64_t all_bits = 0
        for i in range(count if stride else 1):
            all_bits |= (<uint64_t *>(data + i * stride))[0]
        while all_bits >= <uint64_t>self.choices:
            if (<uint64_t *>data)[0] >= <uint64_t>self.choices:
                self.refuse((<int64_t *>data)[0])
            data += stride
        return 0

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef f8_job job = self.job_for(data, dimensions[0], strides)
        cdef f8_operand *selectors = &job.operands[job.inputs - 1]
        cdef double number
        cdef uint32_t selector
        if self.python_int:
            number = (<double *>selectors.data)[0]
            if not 0 <= number < self.choices:
                self.refuse(number)
            selector = <uint32_t>number
            selectors[0] = f8_operand(<char *>&selector, 0, sizeof(selector), F8_AS_IS)
        else:
            self.check(selectors, dimensions[0])
        return run(&job)
