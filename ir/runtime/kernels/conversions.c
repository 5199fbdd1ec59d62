/* Conversions between the real lanes. */
#include <math.h>

#include "ir/runtime/kernels/map.h"

/* `beyond` is the power of two just past the greatest value, which a float holds exactly. */
#define DEFINE_SATURATION(name, From, To, least, greatest, beyond) \
    INLINE To saturate_##name(From x)                              \
    {                                                              \
        bool fits = x >= (From)(least) && x < (From)(beyond);      \
        To inside = (To)(fits ? x : 0);                            \
        To below = x < (From)(least) ? (least) : inside;           \
        return x >= (From)(beyond) ? (greatest) : below;           \
    }                                                              \
    ELEMENT_KERNEL(name, From, To, saturate_##name(x))

#define DEFINE_FROM_FLOAT(V, T, Other)                                      \
    DEFINE_SATURATION(V##_to_I32, T, int32_t, INT32_MIN, INT32_MAX, 0x1p31) \
    DEFINE_SATURATION(V##_to_I64, T, int64_t, INT64_MIN, INT64_MAX, 0x1p63) \
    DEFINE_SATURATION(V##_to_U32, T, uint32_t, 0, UINT32_MAX, 0x1p32)       \
    DEFINE_SATURATION(V##_to_U64, T, uint64_t, 0, UINT64_MAX, 0x1p64)       \
    ELEMENT_KERNEL(V##_to_other, T, Other, x)                               \
                                                                            \
    static void fill_##V(Kernel *convert_to, DType other)                   \
    {                                                                       \
        convert_to[DTYPE_INT32] = V##_to_I32;                               \
        convert_to[DTYPE_INT64] = V##_to_I64;                               \
        convert_to[DTYPE_UINT32] = V##_to_U32;                              \
        convert_to[DTYPE_UINT64] = V##_to_U64;                              \
        convert_to[other] = V##_to_other;                                   \
    }

DEFINE_FROM_FLOAT(F32, float, double)
DEFINE_FROM_FLOAT(F64, double, float)

/* Integers wrap, so the target's sign makes no difference to its bits. */
#define DEFINE_FROM_INTEGER(V, T)                                            \
    ELEMENT_KERNEL(V##_to_32_bits, T, uint32_t, x)                           \
    ELEMENT_KERNEL(V##_to_64_bits, T, uint64_t, x)                           \
    ELEMENT_KERNEL(V##_to_F32, T, float, x)                                  \
    ELEMENT_KERNEL(V##_to_F64, T, double, x)                                 \
                                                                             \
    static void fill_##V(Kernel *convert_to)                                 \
    {                                                                        \
        convert_to[DTYPE_INT32] = convert_to[DTYPE_UINT32] = V##_to_32_bits; \
        convert_to[DTYPE_INT64] = convert_to[DTYPE_UINT64] = V##_to_64_bits; \
        convert_to[DTYPE_FLOAT32] = V##_to_F32;                              \
        convert_to[DTYPE_FLOAT64] = V##_to_F64;                              \
    }

DEFINE_FROM_INTEGER(I32, int32_t)
DEFINE_FROM_INTEGER(I64, int64_t)
DEFINE_FROM_INTEGER(U32, uint32_t)
DEFINE_FROM_INTEGER(U64, uint64_t)

/* Truncates, and sets the last bit if anything was lost. An inexact result then never looks like
 * a tie to a later, coarser rounding. */
INLINE uint32_t odd_float_bits(double x)
{
    float nearest = (float)x;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits -= fabs((double)nearest) > fabs(x);
    return bits | ((double)nearest != x);
}

ELEMENT_KERNEL(round_to_odd, double, uint32_t, odd_float_bits(x))

void FOR_THIS_ISA(fill_conversions)(Kernels *table)
{
    fill_F32(table->lanes[DTYPE_FLOAT32].convert_to, DTYPE_FLOAT64);
    fill_F64(table->lanes[DTYPE_FLOAT64].convert_to, DTYPE_FLOAT32);
    fill_I32(table->lanes[DTYPE_INT32].convert_to);
    fill_I64(table->lanes[DTYPE_INT64].convert_to);
    fill_U32(table->lanes[DTYPE_UINT32].convert_to);
    fill_U64(table->lanes[DTYPE_UINT64].convert_to);
    table->round_to_odd = round_to_odd;
}
