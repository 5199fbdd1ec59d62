/* Converting the two-byte floats. */
#ifndef GRAPHKILN_IR_RUNTIME_KERNELS_HALVES_H
#define GRAPHKILN_IR_RUNTIME_KERNELS_HALVES_H

#include "ir/runtime/kernels/vector.h"

/* bfloat16 is the upper half of a float32. This leaves that half rounded to nearest even, in a
 * word or in a vector of them. */
#define ROUND_OFF_HALF(bits) ((bits) + 0x7FFF + ((bits) >> 16 & 1))

/* x86 converts float16 in hardware, but compilers do not vectorize to those instructions. */
#ifdef X86
typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES / 2)));

INLINE Halves to_halves(F32 x)
{
    return (Halves)X86(cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
}

INLINE F32 from_halves(Halves x)
{
    return X86(cvtph_ps)((__typeof__(X86(cvtps_ph)((F32){0}, 0)))x);
}

INLINE F32 load_float16(const char *source)
{
    Halves halves;
    memcpy(&halves, source, sizeof halves);
    return from_halves(halves);
}
#endif

#endif
