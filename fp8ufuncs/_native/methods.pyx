"""Registers casts, ufunc loops and promoters with NumPy.

Registering names only the types. The first call asks a planner, written in Python, for the Loop,
so importing builds no tables.
"""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_DECREF

from .kernels cimport F8_MAX_OPERANDS
from .loops cimport Loop, LoopHandle
from .numpy_api cimport (
    NPY_ARRAYMETHOD_FLAGS,
    NPY_CASTING,
    NPY_METH_IS_REORDERABLE,
    NPY_METH_NO_FLOATINGPOINT_ERRORS,
    NPY_METH_SUPPORTS_UNALIGNED,
    NPY_NO_CASTING,
    NPY_SAFE_CASTING,
    NPY_SAME_KIND_CASTING,
    NPY_UNSAFE_CASTING,
    NPY_METH_get_loop,
    NPY_METH_get_reduction_initial,
    NPY_METH_resolve_descriptors,
    NpyAuxData,
    Py_NewRef,
    PyArray_Descr,
    PyArray_DoubleDType,
    PyArray_PyComplexDType,
    PyArray_PyFloatDType,
    PyArray_PyLongDType,
    PyArrayMethod_Context,
    PyType_Slot,
    import_numpy,
    npy_intp,
)


cdef extern from "numpy/ufuncobject.h":
    int PyUFunc_None
    int PyUFunc_AddLoopFromSpec(object ufunc, PyArrayMethod_Spec *spec) except -1
    int PyUFunc_AddPromoter(object ufunc, object dtypes, object promoter) except -1
    object PyUFunc_FromFuncAndDataAndSignature(
        void *functions, void *data, char *types, int loops, int inputs, int outputs,
        int identity, const char *name, const char *doc, int unused, const char *signature,
    )

cdef extern from "numpy/arrayobject.h":
    PyArray_DTypeMeta *PyArray_PromoteDTypeSequence(npy_intp, PyArray_DTypeMeta **) except NULL

import_numpy()

# The DTypes that stand for Python numbers while NumPy looks for a loop.
PYTHON_INT = <object>&PyArray_PyLongDType
PYTHON_FLOAT = <object>&PyArray_PyFloatDType
PYTHON_COMPLEX = <object>&PyArray_PyComplexDType

cdef dict planners = {}  # by ufunc, or None for casts
cdef dict promoters = {}  # by ufunc
cdef dict loops = {}  # by the address of NumPy's method, which is never freed
cdef list ufunc_texts = []  # a ufunc only borrows its name and doc

# This cache stands in front of `loops`, because a dictionary lookup would slow a small cast.
cdef enum:
    RECENT_LOOPS = 61

cdef struct RecentLoop:
    void *method
    LoopHandle *handle

cdef RecentLoop recent_loops[RECENT_LOOPS]


cdef int run_loop(
    PyArrayMethod_Context *context, char **data, npy_intp *dimensions, npy_intp *strides,
    LoopHandle *handle,
) except -1 nogil:
    return (<Loop>handle.loop).run(data, dimensions, strides) if dimensions[0] else 0


cdef Loop planned_loop(PyArrayMethod_Context *context):
    method = <size_t>context.method
    if method not in loops:
        ufunc = <object>context.caller if context.caller else None
        count = 2 if ufunc is None else ufunc.nargs
        descriptors = [<object>context.descriptors[i] for i in range(count)]
        # Of two threads that plan at once, both must use the loop that is kept.
        loops.setdefault(method, planners[ufunc](*descriptors))
    return loops[method]


cdef inline Loop loop_for(PyArrayMethod_Context *context):
    cdef RecentLoop *recent = &recent_loops[<size_t>context.method % RECENT_LOOPS]
    cdef Loop loop
    if recent.method != context.method:
        loop = planned_loop(context)
        recent[0] = RecentLoop(context.method, &loop.handle)
    return <Loop>recent.handle.loop


cdef int get_loop(
    PyArrayMethod_Context *context, int aligned, int move_references, const npy_intp *strides,
    void **function, NpyAuxData **handle, int *flags,
) except -1:
    cdef Loop loop = loop_for(context)
    function[0], handle[0] = <void *>run_loop, &loop.handle.base
    flags[0] = 0 if loop.raises_flags else NPY_METH_NO_FLOATINGPOINT_ERRORS
    return loop.prepare()


cdef int get_reduction_initial(PyArrayMethod_Context *context, char is_empty, char *item) except -1:
    return loop_for(context).write_identity(item)


cdef PyArray_Descr *native_descriptor(PyArray_DTypeMeta *dtype) noexcept:
    if dtype == &PyArray_PyLongDType or dtype == &PyArray_PyFloatDType:
        dtype = &PyArray_DoubleDType
    return <PyArray_Descr *>Py_NewRef(<PyObject *>dtype.singleton)


cdef NPY_CASTING resolve_copy(
    void *method, PyArray_DTypeMeta **dtypes, PyArray_Descr **given, PyArray_Descr **resolved,
    npy_intp *view_offset,
) noexcept:
    resolved[0] = <PyArray_Descr *>Py_NewRef(<PyObject *>given[0])
    resolved[1] = <PyArray_Descr *>Py_NewRef(<PyObject *>(given[1] if given[1] else given[0]))
    view_offset[0] = 0
    return NPY_NO_CASTING


cdef NPY_CASTING resolve(PyArray_DTypeMeta **dtypes, PyArray_Descr **resolved, int count) noexcept:
    for i in range(count):
        resolved[i] = native_descriptor(dtypes[i])
    return NPY_NO_CASTING


# NumPy does not tell a resolver how many operands there are, so each count has its own.
cdef NPY_CASTING resolve_2(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 2)


cdef NPY_CASTING resolve_3(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 3)


cdef NPY_CASTING resolve_4(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 4)


cdef NPY_CASTING resolve_5(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 5)


cdef NPY_CASTING resolve_6(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 6)


cdef NPY_CASTING resolve_7(void *method, void *dtypes, void *given, void *out, void *view) noexcept:
    return resolve(<PyArray_DTypeMeta **>dtypes, <PyArray_Descr **>out, 7)


cdef void *resolvers[F8_MAX_OPERANDS + 1]
resolvers[2], resolvers[3] = <void *>resolve_2, <void *>resolve_3
resolvers[4], resolvers[5] = <void *>resolve_4, <void *>resolve_5
resolvers[6], resolvers[7] = <void *>resolve_6, <void *>resolve_7

cdef PyType_Slot copy_slots[3]
copy_slots[0] = PyType_Slot(NPY_METH_get_loop, <void *>get_loop)
copy_slots[1] = PyType_Slot(NPY_METH_resolve_descriptors, <void *>resolve_copy)

cdef PyType_Slot cast_slots[2]
cast_slots[0] = PyType_Slot(NPY_METH_get_loop, <void *>get_loop)

cdef dict CASTINGS = {
    "no": NPY_NO_CASTING,
    "safe": NPY_SAFE_CASTING,
    "same_kind": NPY_SAME_KIND_CASTING,
    "unsafe": NPY_UNSAFE_CASTING,
}


cdef class CastSpec:
    """A cast to or from a DType that is about to be registered. Pass None for that DType."""

    def __init__(self, source, result, casting):
        self.dtypes[0] = NULL if source is None else <PyArray_DTypeMeta *>source
        self.dtypes[1] = NULL if result is None else <PyArray_DTypeMeta *>result
        self.spec = PyArrayMethod_Spec(
            b"fp8_cast", 1, 1, CASTINGS[casting], NPY_METH_SUPPORTS_UNALIGNED, &self.dtypes[0],
            &cast_slots[0],
        )
        if source is result:
            self.spec.slots = copy_slots


def set_planner(ufunc, planner):
    """`planner` takes the operands' dtypes and returns the Loop. For casts, `ufunc` is None."""
    planners[ufunc] = planner


def new_ufunc(str module, str name, int inputs, int outputs, str doc, str signature=""):
    """Makes a ufunc that has no loops yet. With a `signature`, it is a generalized ufunc."""
    cdef bytes c_name = name.encode(), c_doc = doc.encode(), c_signature = signature.encode()
    ufunc_texts.extend([c_name, c_doc])
    ufunc = PyUFunc_FromFuncAndDataAndSignature(
        NULL, NULL, NULL, 0, inputs, outputs, PyUFunc_None, c_name, c_doc, 0,
        <const char *>c_signature if signature else NULL,
    )
    ufunc.__dict__.update(__module__=module, __qualname__=name)  # pickle finds it by these
    return ufunc


def add_loop(ufunc, dtypes, *, bint reorderable=False):
    """Tells NumPy that a loop exists. Its planner will see a Python number as a float64."""
    cdef PyArray_DTypeMeta *c_dtypes[F8_MAX_OPERANDS]
    assert len(dtypes) == ufunc.nargs <= F8_MAX_OPERANDS
    for i in range(len(dtypes)):
        c_dtypes[i] = <PyArray_DTypeMeta *>dtypes[i]
    cdef PyType_Slot slots[4]
    slots[0] = PyType_Slot(NPY_METH_get_loop, <void *>get_loop)
    slots[1] = PyType_Slot(NPY_METH_resolve_descriptors, resolvers[len(dtypes)])
    slots[2] = PyType_Slot(NPY_METH_get_reduction_initial, <void *>get_reduction_initial)
    slots[3] = PyType_Slot(0, NULL)
    cdef int flags = NPY_METH_IS_REORDERABLE if reorderable else 0
    cdef PyArrayMethod_Spec spec = PyArrayMethod_Spec(
        b"fp8_loop", ufunc.nin, ufunc.nout, NPY_NO_CASTING, <NPY_ARRAYMETHOD_FLAGS>flags,
        &c_dtypes[0], &slots[0],
    )
    PyUFunc_AddLoopFromSpec(ufunc, &spec)


def promote_dtypes(dtypes):
    """Does what np.result_type does, but for DType classes, including those of Python numbers."""
    cdef PyArray_DTypeMeta *c_dtypes[F8_MAX_OPERANDS]
    assert len(dtypes) <= F8_MAX_OPERANDS
    for i in range(len(dtypes)):
        c_dtypes[i] = <PyArray_DTypeMeta *>dtypes[i]
    common = <object>PyArray_PromoteDTypeSequence(len(dtypes), c_dtypes)
    Py_DECREF(common)
    return common


cdef int promote(object ufunc, PyObject **given, PyObject **fixed, PyObject **chosen) except -1:
    cdef int count = ufunc.nargs
    dtypes = promoters[ufunc]([<object>given[i] if given[i] else None for i in range(count)])
    for i in range(count):
        dtype = <object>fixed[i] if fixed[i] else dtypes[i]
        chosen[i] = NULL if dtype is None else Py_NewRef(<PyObject *>dtype)
    return 0


cdef object promote_capsule = PyCapsule_New(<void *>promote, b"numpy._ufunc_promoter", NULL)


def add_promoter(ufunc, patterns, promoter):
    """Lets `promoter` pick the loop's DTypes for each call that matches one of the patterns.

    In a pattern, None matches any DType.
    """
    promoters[ufunc] = promoter
    for pattern in patterns:
        PyUFunc_AddPromoter(ufunc, tuple(pattern), promote_capsule)
