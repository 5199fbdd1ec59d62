/* Complex arithmetic. Products use the textbook formula, as NumPy and PyTorch do. */
#include <complex.h>

#include "ir/runtime/kernels/map.h"

typedef float _Complex C64;
typedef double _Complex C128;

#define REAL_LANE(i, unused) ((i) & ~1)
#define IMAGINARY_LANE(i, unused) ((i) | 1)
#define PART_SIGN(i, unused) ((i) % 2 ? 1.0F : -1.0F)

INLINE F32 pair_product(F32 x, F32 y)
{
    F32 real = __builtin_shufflevector(x, x, EACH_LANE(REAL_LANE, 0));
    F32 imaginary = __builtin_shufflevector(x, x, EACH_LANE(IMAGINARY_LANE, 0));
    return real * y + imaginary * (F32){EACH_LANE(PART_SIGN, 0)} * EXCHANGE_LANES(y, 1);
}

/* A complex64 is a lane of eight bytes that holds two floats. */
typedef U64 Pairs;

VECTOR_KERNEL(negate, Pairs, 1, -(F32)a)
VECTOR_KERNEL(add, Pairs, 2, (F32)a + (F32)b)
VECTOR_KERNEL(sub, Pairs, 2, (F32)a - (F32)b)
VECTOR_KERNEL(mul, Pairs, 2, pair_product((F32)a, (F32)b))

INLINE C128 product(C128 x, C128 y)
{
    return __builtin_complex(creal(x) * creal(y) - cimag(x) * cimag(y),
                             creal(x) * cimag(y) + cimag(x) * creal(y));
}

SCALAR_KERNEL(negate_C128, C128, -ARG(C128, 0))
SCALAR_KERNEL(add_C128, C128, ARG(C128, 0) + ARG(C128, 1))
SCALAR_KERNEL(sub_C128, C128, ARG(C128, 0) - ARG(C128, 1))
SCALAR_KERNEL(mul_C128, C128, product(ARG(C128, 0), ARG(C128, 1)))

#define DEFINE_COMPLEX(T, Lanes)                                          \
    SCALAR_KERNEL(div_##T, T, ARG(T, 0) / ARG(T, 1))                      \
    SCALAR_KERNEL(equal_##T, int32_t, ARG(T, 0) == ARG(T, 1))             \
    SCALAR_KERNEL(select_##T, T, ARG(int32_t, 0) ? ARG(T, 1) : ARG(T, 2)) \
                                                                          \
    static void fill_##T(Kernel *apply)                                   \
    {                                                                     \
        apply[PRIM_NEGATE] = negate_##Lanes;                              \
        apply[PRIM_ADD] = add_##Lanes;                                    \
        apply[PRIM_SUB] = sub_##Lanes;                                    \
        apply[PRIM_MUL] = mul_##Lanes;                                    \
        apply[PRIM_DIV] = div_##T;                                        \
        apply[PRIM_EQUAL] = equal_##T;                                    \
        apply[PRIM_SELECT] = select_##T;                                  \
    }

DEFINE_COMPLEX(C64, Pairs)
DEFINE_COMPLEX(C128, C128)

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
