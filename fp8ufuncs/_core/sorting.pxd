from .numpy_api cimport npy_intp


cdef int sort(void *items, npy_intp count, void *array) noexcept nogil
cdef int stable_sort(void *items, npy_intp count, void *array) noexcept nogil
cdef int argsort(void *items, npy_intp *order, npy_intp count, void *array) noexcept nogil
