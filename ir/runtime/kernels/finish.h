/* The lane-typed parts of a Finish, for the kernels that sum products. */
#ifndef GRAPHKILN_IR_RUNTIME_KERNELS_FINISH_H
#define GRAPHKILN_IR_RUNTIME_KERNELS_FINISH_H

#include "ir/runtime/kernels/map.h"

typedef struct Arithmetic {
    int lane_bytes;
    Bits (*multiply_add)(Bits x, Bits y, Bits sum);
    Bits (*add)(Bits x, Bits y);
    Bits (*clamp)(Bits x, double low, double high); /* NULL for integers. */
} Arithmetic;

#define DEFINE_SUMS(V)                                     \
    INLINE Bits multiply_add_##V(Bits x, Bits y, Bits sum) \
    {                                                      \
        return (Bits)((V)x * (V)y + (V)sum);               \
    }                                                      \
    INLINE Bits add_##V(Bits x, Bits y)                    \
    {                                                      \
        return (Bits)((V)x + (V)y);                        \
    }

/* A sum that underflowed may be -0, which adding 0 lifts onto a floor of 0. */
#define DEFINE_CLAMP(V)                                        \
    INLINE Bits clamp_sum_##V(Bits x, double low, double high) \
    {                                                          \
        return (Bits)clamp_##V((V)x + 0, low, high);           \
    }

DEFINE_SUMS(F32)
DEFINE_SUMS(F64)
DEFINE_SUMS(U32)
DEFINE_SUMS(U64)
DEFINE_CLAMP(F32)
DEFINE_CLAMP(F64)

#define ARITHMETIC_F32 ((Arithmetic){4, multiply_add_F32, add_F32, clamp_sum_F32})
#define ARITHMETIC_F64 ((Arithmetic){8, multiply_add_F64, add_F64, clamp_sum_F64})
#define ARITHMETIC_U32 ((Arithmetic){4, multiply_add_U32, add_U32})
#define ARITHMETIC_U64 ((Arithmetic){8, multiply_add_U64, add_U64})

#endif
