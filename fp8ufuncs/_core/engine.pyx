"""The one door to the C kernels."""

from .kernels cimport F8_INVALID, F8_OUT_OF_MEMORY, F8_OVERFLOW


cdef extern from "<fenv.h>" nogil:
    int FE_OVERFLOW, FE_INVALID
    int feraiseexcept(int flags)

cdef extern from "job.h" nogil:
    """
    #define NAME(id, function) #function,
    static const char *const kernel_names[] = {F8_KERNELS(NAME)};
    #undef NAME
    #define NAME(name, From, To, convert) #name,
    static const char *const conversion_names[] = {"as_is", F8_CONVERSIONS(NAME)};
    #undef NAME
    """
    enum:
        F8_KERNEL_COUNT, F8_CONVERSION_COUNT
    const char **kernel_names
    const char **conversion_names
    int f8_run(const f8_job *job)

cdef extern from "runtime.h":
    enum:
        F8_MAX_TARGETS, F8_MAX_THREADS
    ctypedef struct f8_target:
        const char *name
    int f8_available_targets(const f8_target **targets)
    const f8_target *f8_current_target()
    void f8_set_target(const f8_target *target)
    int f8_thread_count()
    void f8_set_thread_count(int count)

cdef const f8_target *targets[F8_MAX_TARGETS]
cdef int target_count = f8_available_targets(targets)

TARGETS = tuple([targets[i].name.decode() for i in range(target_count)])
KERNELS = tuple([kernel_names[i].decode() for i in range(F8_KERNEL_COUNT)])
CONVERSIONS = tuple([conversion_names[i].decode().lower() for i in range(F8_CONVERSION_COUNT)])
MAX_THREADS = F8_MAX_THREADS
OVERFLOW = F8_OVERFLOW
INVALID = F8_INVALID


cdef int run_job(const f8_job *job) except -1 nogil:
    cdef int result = f8_run(job)
    if result == F8_OUT_OF_MEMORY:
        with gil:
            raise MemoryError("no memory to copy an input that overlaps the output")
    return result


cdef void raise_flags(int status) noexcept nogil:
    """Set the calling thread's floating-point flags, which NumPy turns into warnings."""
    if status & F8_OVERFLOW:
        feraiseexcept(FE_OVERFLOW)
    if status & F8_INVALID:
        feraiseexcept(FE_INVALID)


def target():
    return f8_current_target().name.decode()


def set_target(name):
    f8_set_target(targets[<int>TARGETS.index(name)])


def thread_count():
    return f8_thread_count()


def set_thread_count(int count):
    f8_set_thread_count(count)
