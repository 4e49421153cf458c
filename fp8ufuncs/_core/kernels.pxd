# The C layer's types. Its functions are linked into `engine` alone: call them through that.
from libc.stdint cimport uint8_t


cdef extern from "job.h" nogil:
    enum:
        F8_OVERFLOW, F8_INVALID, F8_OUT_OF_MEMORY, F8_MAX_OPERANDS

    ctypedef enum f8_kernel_id:
        F8_ENCODE_FLOAT64, F8_PICK_WINNERS, F8_HIGHEST_RANK

    ctypedef enum f8_conversion:
        F8_AS_IS, F8_BYTE_SELECTOR_TO_SHIFT, F8_HALF_SELECTOR_TO_SHIFT

    ctypedef struct f8_encoding:
        bint powers_of_two
        bint signed_zero
        uint8_t mantissa_bits
        uint8_t least_exponent
        uint8_t largest
        uint8_t special_codes[16]
        uint8_t special_status[16]

    ctypedef struct f8_decoding:
        uint8_t mantissa_bits
        uint8_t rebias
        uint8_t nan_code
        uint8_t lowest[2][16]
        uint8_t highest[2][16]

    ctypedef struct f8_table:
        size_t width
        const char *entries
        uint8_t top[2][256]
        uint8_t status[256]
        bint has_status

    ctypedef struct f8_ranking:
        uint8_t pivot
        uint8_t flip
        uint8_t offset

    ctypedef struct f8_operand:
        char *data
        ptrdiff_t stride
        size_t width
        f8_conversion conversion

    ctypedef struct f8_job:
        f8_kernel_id kernel
        const void *parameters
        size_t count
        int inputs
        int outputs
        f8_operand operands[5]

    bint f8_clobbers(const f8_operand *output, const f8_operand *input, size_t count)
