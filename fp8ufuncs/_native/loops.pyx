"""Inner loops as objects, which NumPy calls for casts and ufuncs."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from .engine cimport run_job
from .kernels cimport F8_INVALID, F8_MAX_OPERANDS, F8_OVERFLOW, f8_clobbers, f8_job, f8_raise_status
from .numpy_api cimport import_numpy, npy_intp

from . import engine


cdef extern from "numpy/ufuncobject.h":
    int NPY_FPE_OVERFLOW, NPY_FPE_INVALID
    int PyUFunc_GiveFloatingpointErrors(const char *name, int errors) except -1

import_numpy()

_CONVERSION_BY_CHOICES = {
    2: "half_selector_to_shift",
    4: "byte_selector_to_shift",
    2**8: "int64_to_uint8",
    2**16: "int64_to_uint16",
}


cpdef int report(int status) except -1:
    """Warns or raises as np.errstate says, for callers after which NumPy checks no CPU flags."""
    if status:
        PyUFunc_GiveFloatingpointErrors(
            b"cast",
            (NPY_FPE_OVERFLOW if status & F8_OVERFLOW else 0)
            | (NPY_FPE_INVALID if status & F8_INVALID else 0),
        )
    return 0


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
        """Writes the value that a reduction starts from, and returns whether there is one."""
        return False

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        with gil:
            raise NotImplementedError


cdef class KernelLoop(Loop):
    """Runs a kernel. `inputs` and `outputs` are the widths of its operands, in bytes.

    `conversion` names what job.c does to the first input before the kernel sees it.
    """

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
        # Only the fields in use are copied, since copying the whole template slows a small cast.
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


cdef class ReducingLoop(KernelLoop):
    """A loop whose two inputs and result have one type, so NumPy also reduces with it."""

    cdef int in_sequence(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        with gil:
            raise NotImplementedError

    cdef int reduce(self, char **data, npy_intp count, npy_intp *strides) except -1 nogil:
        return self.in_sequence(data, count, strides)

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef npy_intp count = dimensions[0]
        if count < FEWEST_FOR_A_KERNEL:
            return self.in_sequence(data, count, strides)
        if data[0] == data[2] and strides[0] == strides[2] == 0:
            return self.reduce(data, count, strides)
        cdef f8_job job
        self.describe(&job, data, count, strides)
        if f8_clobbers(&job.operands[2], &job.operands[0], count):  # each result feeds the next
            return self.in_sequence(data, count, strides)
        f8_raise_status(run_job(&job))
        return 0


cdef class SelectorLoop(KernelLoop):
    """A loop that checks that its last input, an int64 such as `byte_sel`, is below `choices`."""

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


cdef enum:
    STAGED_WORDS = 1024  # for each operand


cdef void copy_rows(
    char *to, npy_intp to_row, npy_intp to_step, char *source, npy_intp source_row,
    npy_intp source_step, npy_intp rows, npy_intp length,
) noexcept nogil:
    cdef npy_intp row, i
    for row in range(rows):
        for i in range(length):
            (<uint32_t *>(to + row * to_row + i * to_step))[0] = (
                (<uint32_t *>(source + row * source_row + i * source_step))[0]
            )


cdef class RowLoop(KernelLoop):
    """The loop of a generalized ufunc on 32-bit words. Its kernel takes a whole row as one item."""

    cdef int run(self, char **data, npy_intp *dimensions, npy_intp *strides) except -1 nogil:
        cdef f8_job job
        self.describe(&job, data, dimensions[0], strides)
        cdef int i, operands = job.inputs + job.outputs
        cdef npy_intp steps[F8_MAX_OPERANDS]
        cdef npy_intp *next_step = strides + operands
        cdef npy_intp most_rows = dimensions[0]
        cdef uint32_t staged[F8_MAX_OPERANDS][STAGED_WORDS]
        for i in range(operands):
            steps[i] = next_step[0] if job.operands[i].width > 4 else 4
            next_step += job.operands[i].width > 4
            if steps[i] != 4:  # the kernel needs each row in one piece
                most_rows = min(most_rows, <npy_intp>(4 * STAGED_WORDS // job.operands[i].width))

        cdef npy_intp done = 0, width
        while done < dimensions[0]:
            job.count = min(most_rows, dimensions[0] - done)
            for i in range(operands):
                job.operands[i].data, width = data[i] + done * strides[i], job.operands[i].width
                if steps[i] != 4:
                    if i < job.inputs:
                        copy_rows(<char *>staged[i], width, 4, job.operands[i].data, strides[i],
                                  steps[i], job.count, width // 4)
                    job.operands[i].data, job.operands[i].stride = <char *>staged[i], width
            run_job(&job)
            for i in range(job.inputs, operands):
                if steps[i] != 4:
                    width = job.operands[i].width
                    copy_rows(data[i] + done * strides[i], strides[i], steps[i], <char *>staged[i],
                              width, 4, job.count, width // 4)
            done += job.count
        return 0
