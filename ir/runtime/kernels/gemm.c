/* The innermost loop of matmul: a block of the product is held in registers over the whole depth.
 * Each step loads one row of B, and multiplies it by one element from each row of A. */
#include "ir/runtime/kernels/map.h"

/* With GEMM_ROWS, this fills the register file: 24 of 32 registers, or 12 of 16. */
enum {
    PANEL_VECTORS = VECTOR_BYTES == 64 ? 4 : 2
};

typedef Bits (*MultiplyAdd)(Bits x, Bits y, Bits sum);

/* Constants, wherever the functions below are inlined. */
typedef struct Variant {
    int rows;
    int vectors;
    int lane_bytes;
    MultiplyAdd multiply_add;
} Variant;

typedef Bits Sums[GEMM_ROWS][PANEL_VECTORS];

/* With few rows the loop waits on B, which is then not packed but read once from where it lies. */
INLINE void fetch_later_row(Variant variant, const char *b, ptrdiff_t b_stride)
{
    enum {
        ROWS_AHEAD = 32
    };
    UNROLLED
    for (int at = 0; at < variant.vectors * VECTOR_BYTES; at += CACHE_LINE_BYTES)
        __builtin_prefetch(b + ROWS_AHEAD * b_stride + at, 0, 2);
}

INLINE void add_outer_product(Variant variant, Sums sums, const char *a, const char *b,
                              const GemmBlock *block)
{
    if (variant.rows < GEMM_ROWS)
        fetch_later_row(variant, b, block->b_stride);
    Bits row_of_b[PANEL_VECTORS];
    UNROLLED
    for (int v = 0; v < variant.vectors; v++)
        row_of_b[v] = load(b + v * VECTOR_BYTES);
    UNROLLED
    for (int row = 0; row < variant.rows; row++) {
        Bits factor = load_repeated(a + row * block->a_row_stride, variant.lane_bytes);
        UNROLLED
        for (int v = 0; v < variant.vectors; v++)
            sums[row][v] = variant.multiply_add(factor, row_of_b[v], sums[row][v]);
    }
}

/* Only the last vector of a row can be partial. */
INLINE void start_sums(Variant variant, Sums sums, const GemmBlock *block, int64_t last_bytes)
{
    UNROLLED
    for (int row = 0; row < variant.rows; row++) {
        UNROLLED
        for (int v = 0; v < variant.vectors; v++) {
            const char *source = block->c + row * block->c_stride + v * VECTOR_BYTES;
            bool is_whole = v + 1 < variant.vectors || last_bytes == VECTOR_BYTES;
            if (block->accumulates)
                sums[row][v] = is_whole ? load(source) : load_first(source, last_bytes);
            else
                sums[row][v] = (Bits){0};
        }
    }
}

INLINE void store_sums(Variant variant, Sums sums, Matrix c, int64_t last_bytes)
{
    UNROLLED
    for (int row = 0; row < variant.rows; row++) {
        UNROLLED
        for (int v = 0; v < variant.vectors; v++) {
            char *target = c.data + row * c.row_stride + v * VECTOR_BYTES;
            if (v + 1 < variant.vectors || last_bytes == VECTOR_BYTES)
                store(target, sums[row][v]);
            else
                store_first(target, sums[row][v], last_bytes);
        }
    }
}

INLINE void multiply_block(Variant variant, int vectors, const GemmBlock *block)
{
    variant.vectors = vectors;
    int64_t last_bytes = block->columns * variant.lane_bytes - (variant.vectors - 1) * VECTOR_BYTES;
    Sums sums;
    start_sums(variant, sums, block, last_bytes);

    const char *a = block->a;
    const char *b = block->b;
    const char *ahead = block->prefetch;
    int64_t left = block->depth;
    for (; left >= GEMM_PREFETCH_DEPTH; left -= GEMM_PREFETCH_DEPTH) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += block->prefetch_stride;
        UNROLLED
        for (int i = 0; i < GEMM_PREFETCH_DEPTH; i++) {
            add_outer_product(variant, sums, a, b, block);
            a += block->a_depth_stride;
            b += block->b_stride;
        }
    }
    for (; left > 0; left--, a += block->a_depth_stride, b += block->b_stride)
        add_outer_product(variant, sums, a, b, block);
    store_sums(variant, sums, (Matrix){block->c, block->c_stride, 0}, last_bytes);
}

INLINE void multiply_rows(Variant variant, const GemmBlock *block)
{
    int vectors = (block->columns * variant.lane_bytes + VECTOR_BYTES - 1) / VECTOR_BYTES;
    if (vectors == 1)
        multiply_block(variant, 1, block);
    else if (vectors == 2)
        multiply_block(variant, 2, block);
#if VECTOR_BYTES == 64
    else if (vectors == 3)
        multiply_block(variant, 3, block);
    else
        multiply_block(variant, 4, block);
#endif
}

#define DEFINE_ROWS(V, count)                                                       \
    static void gemm_##count##_##V(const GemmBlock *block)                          \
    {                                                                               \
        multiply_rows((Variant){count, 0, LANE_BYTES(V), multiply_add_##V}, block); \
    }

#define DEFINE_GEMM(V)                                                               \
    INLINE Bits multiply_add_##V(Bits x, Bits y, Bits sum)                           \
    {                                                                                \
        return (Bits)((V)x * (V)y + (V)sum);                                         \
    }                                                                                \
    DEFINE_ROWS(V, 1)                                                                \
    DEFINE_ROWS(V, 2)                                                                \
    DEFINE_ROWS(V, 3)                                                                \
    DEFINE_ROWS(V, 4)                                                                \
    DEFINE_ROWS(V, 5)                                                                \
    DEFINE_ROWS(V, 6)                                                                \
    static void gemm_##V(const GemmBlock *block)                                     \
    {                                                                                \
        static void (*const by_rows[GEMM_ROWS])(const GemmBlock *) = {               \
            gemm_1_##V, gemm_2_##V, gemm_3_##V, gemm_4_##V, gemm_5_##V, gemm_6_##V}; \
        by_rows[block->rows - 1](block);                                             \
    }

DEFINE_GEMM(F32)
DEFINE_GEMM(F64)
DEFINE_GEMM(U32)
DEFINE_GEMM(U64)

void FOR_THIS_ISA(fill_gemm)(Kernels *table)
{
    table->gemm_panel_bytes = PANEL_VECTORS * VECTOR_BYTES;
    table->lanes[DTYPE_FLOAT32].gemm = gemm_F32;
    table->lanes[DTYPE_FLOAT64].gemm = gemm_F64;
    table->lanes[DTYPE_INT32].gemm = table->lanes[DTYPE_UINT32].gemm = gemm_U32;
    table->lanes[DTYPE_INT64].gemm = table->lanes[DTYPE_UINT64].gemm = gemm_U64;
}
