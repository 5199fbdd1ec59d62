/* Complex arithmetic, with C's handling of infinities. */
#include "ir/runtime/kernels/map.h"

typedef float _Complex C64;
typedef double _Complex C128;

#define DEFINE_COMPLEX(T)                                                 \
    SCALAR_KERNEL(negate_##T, T, -ARG(T, 0))                              \
    SCALAR_KERNEL(add_##T, T, ARG(T, 0) + ARG(T, 1))                      \
    SCALAR_KERNEL(sub_##T, T, ARG(T, 0) - ARG(T, 1))                      \
    SCALAR_KERNEL(mul_##T, T, (ARG(T, 0) * ARG(T, 1)))                    \
    SCALAR_KERNEL(div_##T, T, ARG(T, 0) / ARG(T, 1))                      \
    SCALAR_KERNEL(equal_##T, int32_t, ARG(T, 0) == ARG(T, 1))             \
    SCALAR_KERNEL(select_##T, T, ARG(int32_t, 0) ? ARG(T, 1) : ARG(T, 2)) \
                                                                          \
    static void fill_##T(Kernel *apply)                                   \
    {                                                                     \
        apply[PRIM_NEGATE] = negate_##T;                                  \
        apply[PRIM_ADD] = add_##T;                                        \
        apply[PRIM_SUB] = sub_##T;                                        \
        apply[PRIM_MUL] = mul_##T;                                        \
        apply[PRIM_DIV] = div_##T;                                        \
        apply[PRIM_EQUAL] = equal_##T;                                    \
        apply[PRIM_SELECT] = select_##T;                                  \
    }

DEFINE_COMPLEX(C64)
DEFINE_COMPLEX(C128)

ELEMENT_KERNEL(real_to_C64, float, C64, x)
ELEMENT_KERNEL(real_to_C128, double, C128, x)
ELEMENT_KERNEL(C64_to_real, C64, float, x)
ELEMENT_KERNEL(C128_to_real, C128, double, x)
ELEMENT_KERNEL(C64_to_C128, C64, C128, x)
ELEMENT_KERNEL(C128_to_C64, C128, C64, x)

void FOR_THIS_ISA(fill_complex)(Kernels *table)
{
    LaneKernels *narrow = &table->lanes[DTYPE_COMPLEX64];
    LaneKernels *wide = &table->lanes[DTYPE_COMPLEX128];
    fill_C64(narrow->apply);
    fill_C128(wide->apply);

    table->lanes[DTYPE_FLOAT32].convert_to[DTYPE_COMPLEX64] = real_to_C64;
    table->lanes[DTYPE_FLOAT64].convert_to[DTYPE_COMPLEX128] = real_to_C128;
    narrow->convert_to[DTYPE_FLOAT32] = C64_to_real;
    narrow->convert_to[DTYPE_COMPLEX128] = C64_to_C128;
    wide->convert_to[DTYPE_FLOAT64] = C128_to_real;
    wide->convert_to[DTYPE_COMPLEX64] = C128_to_C64;
}
