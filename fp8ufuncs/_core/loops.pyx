"""Inner loops as objects, which NumPy calls for casts and ufuncs."""

from .engine cimport run_job
from .kernels cimport F8_MAX_OPERANDS, f8_clobbers, f8_raise_status

from . import engine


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
        self.raises_flags = True

    cdef int prepare(self) except -1:
        """Called with the GIL, once for each operation."""
        return 0

    cdef int write_identity(self, char *item) except -1:
        """What a reduction starts from. Returns whether there is any."""
        return False

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        with gil:
            raise NotImplementedError


cdef class KernelLoop(Loop):
    """Runs a kernel on operands of these widths. `conversion` applies to the first."""

    def __init__(self, kernel, Parameters parameters, inputs, outputs, conversion="as_is"):
        widths = [*inputs, *outputs]
        assert len(widths) <= F8_MAX_OPERANDS
        self.parameters, self.raises_flags = parameters, parameters.has_status
        self.template.kernel = engine.KERNELS.index(kernel)
        self.template.parameters = parameters.pointer
        self.template.inputs, self.template.outputs = len(inputs), len(outputs)
        for i in range(len(widths)):
            self.template.operands[i].width = widths[i]
        self.template.operands[0].conversion = engine.CONVERSIONS.index(conversion)

    cdef void describe(
        self, f8_job *job, char **data, npy_intp count, npy_intp *strides
    ) noexcept nogil:
        # Field by field: copying the whole template shows in the cost of a small cast.
        job.kernel, job.parameters = self.template.kernel, self.template.parameters
        job.count, job.inputs, job.outputs = count, self.template.inputs, self.template.outputs
        for i in range(job.inputs + job.outputs):
            job.operands[i] = self.template.operands[i]
            job.operands[i].data, job.operands[i].stride = data[i], strides[i]

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef f8_job job
        self.describe(&job, data, dimensions[0], strides)
        f8_raise_status(run_job(&job))
        return 0


cdef class FoldingLoop(KernelLoop):
    """Two inputs and a result of one type, so NumPy also calls it to reduce and to accumulate."""

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int reduce(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        return self.in_sequence(data, count, strides)

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0]
        if count < FEWEST_FOR_FOLDING_KERNELS:
            return self.in_sequence(data, count, strides)
        if data[0] == data[2] and strides[0] == strides[2] == 0:
            return self.reduce(data, count, strides)
        cdef f8_job job
        self.describe(&job, data, count, strides)
        if f8_clobbers(&job.operands[2], &job.operands[0], count):  # each result feeds the next
            return self.in_sequence(data, count, strides)
        f8_raise_status(run_job(&job))
        return 0
