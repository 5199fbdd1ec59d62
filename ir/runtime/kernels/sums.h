/* A block of sums of products that is held in registers, and its way out of them. */
#ifndef GRAPHKILN_IR_RUNTIME_KERNELS_SUMS_H
#define GRAPHKILN_IR_RUNTIME_KERNELS_SUMS_H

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

/* With GEMM_ROWS, this fills the register file: 24 of 32 registers, or 12 of 16. */
enum {
    PANEL_VECTORS = VECTOR_BYTES == 64 ? 4 : 2
};

/* Constants, wherever the functions below are inlined. */
typedef struct Variant {
    Arithmetic arithmetic;
    int rows;
    int vectors;
} Variant;

typedef Bits Sums[GEMM_ROWS][PANEL_VECTORS];

#define FOR_EACH_SUM(variant, row, v)                  \
    UNROLLED                                           \
    for (int row = 0; (row) < (variant).rows; (row)++) \
        UNROLLED                                       \
    for (int v = 0; (v) < (variant).vectors; (v)++)

/* Only the last vector of a row can be partial. */
INLINE void add_to_sums(Variant variant, Sums sums, Matrix addend, int64_t last_bytes)
{
    FOR_EACH_SUM (variant, row, v) {
        const char *source = addend.data + row * addend.row_stride + v * VECTOR_BYTES;
        bool is_whole = v + 1 < variant.vectors || last_bytes == VECTOR_BYTES;
        Bits term = is_whole ? load(source) : load_first(source, last_bytes);
        sums[row][v] = variant.arithmetic.add(sums[row][v], term);
    }
}

INLINE void clamp_sums(Variant variant, Sums sums, const Finish *finish)
{
    FOR_EACH_SUM (variant, row, v)
        sums[row][v] = variant.arithmetic.clamp(sums[row][v], finish->low, finish->high);
}

INLINE void store_sums(Variant variant, Sums sums, Matrix c, int64_t last_bytes)
{
    FOR_EACH_SUM (variant, row, v) {
        char *target = c.data + row * c.row_stride + v * VECTOR_BYTES;
        if (v + 1 < variant.vectors || last_bytes == VECTOR_BYTES)
            store(target, sums[row][v]);
        else
            store_first(target, sums[row][v], last_bytes);
    }
}

INLINE void clear_sums(Variant variant, Sums sums)
{
    FOR_EACH_SUM (variant, row, v)
        sums[row][v] = (Bits){0};
}

INLINE void finish_sums(Variant variant, Sums sums, const Finish *finish, int64_t row,
                        int64_t column, int64_t last_bytes)
{
    for (int i = 0; i < finish->addend_count; i++)
        add_to_sums(variant, sums, matrix_at(finish->addends[i], row, column), last_bytes);
    if (variant.arithmetic.clamp && finish->clamps)
        clamp_sums(variant, sums, finish);
}

#endif
