/* The loops of the elementwise kernels, so that each kernel is only its formula. */
#ifndef GRAPHKILN_IR_RUNTIME_KERNELS_MAP_H
#define GRAPHKILN_IR_RUNTIME_KERNELS_MAP_H

#include "ir/runtime/kernels/table.h"
#include "ir/runtime/kernels/vector.h"

#define KERNEL(name) \
    static void name(const Panels *panels, char *const *slots, int64_t rows, int64_t columns)

INLINE Matrix panel_matrix(const Panel *panel, char *const *slots)
{
    return (Matrix){slots[panel->slot], panel->row_stride, panel->column_stride};
}

typedef Bits (*Formula)(Bits a, Bits b, Bits c, Bits d);

/* `repeated` has a bit for each argument that holds one element a row. It is a constant wherever
 * this is inlined, so those stay in registers. */
INLINE void map_rows(const Panels *panels, char *const *slots, int64_t rows, int64_t row_bytes,
                     int lane_bytes, int arity, unsigned repeated, Formula formula)
{
    Matrix out = panel_matrix(&panels->out, slots);
    Matrix in[TILE_MAX_ARGS];
    UNROLLED
    for (int i = 0; i < arity; i++)
        in[i] = panel_matrix(&panels->args[i], slots);
    int64_t whole = row_bytes & -VECTOR_BYTES;

    for (; rows > 0; rows--, out.data += out.row_stride) {
        Bits x[TILE_MAX_ARGS] = {0};
        UNROLLED
        for (int i = 0; i < arity; i++)
            x[i] = repeated >> i & 1 ? load_repeated(in[i].data, lane_bytes) : x[i];

        for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
            UNROLLED
            for (int i = 0; i < arity; i++)
                x[i] = repeated >> i & 1 ? x[i] : load(in[i].data + at);
            store(out.data + at, formula(x[0], x[1], x[2], x[3]));
        }
        if (whole < row_bytes) {
            UNROLLED
            for (int i = 0; i < arity; i++)
                x[i] = repeated >> i & 1 ? x[i] : load_first(in[i].data + whole, row_bytes - whole);
            store_first(out.data + whole, formula(x[0], x[1], x[2], x[3]), row_bytes - whole);
        }
        UNROLLED
        for (int i = 0; i < arity; i++)
            in[i].data += in[i].row_stride;
    }
}

/* Picks the loop for the arguments that repeat. They cannot all, unless a row is one element. */
INLINE void map_vectors(const Panels *panels, char *const *slots, int64_t rows, int64_t columns,
                        int lane_bytes, int arity, Formula formula)
{
    unsigned all = (1U << arity) - 1;
    unsigned repeated = 0;
    UNROLLED
    for (int i = 0; i < arity; i++)
        repeated |= (unsigned)(panels->args[i].column_stride == 0) << i;
    repeated = repeated == all ? 0 : repeated;

    UNROLLED
    for (unsigned variant = 0; variant < all; variant++) {
        if (repeated == variant)
            map_rows(panels, slots, rows, columns * lane_bytes, lane_bytes, arity, variant,
                     formula);
    }
}

/* Defines the kernel name_V from an expression in the vectors a, b, c and d of type V. */
#define VECTOR_KERNEL(name, V, arity, ...)                                                     \
    INLINE Bits name##_##V##_formula(Bits first, Bits second, Bits third, Bits fourth)         \
    {                                                                                          \
        __attribute__((unused)) V a = (V)first, b = (V)second, c = (V)third, d = (V)fourth;    \
        return (Bits)(__VA_ARGS__);                                                            \
    }                                                                                          \
    KERNEL(name##_##V)                                                                         \
    {                                                                                          \
        map_vectors(panels, slots, rows, columns, LANE_BYTES(V), arity, name##_##V##_formula); \
    }

/* Defines a kernel from an expression in the element x. The compiler vectorizes it, which suits
 * conversions: their two sides differ in width. */
#define ELEMENT_KERNEL(name, From, To, ...)                           \
    KERNEL(name)                                                      \
    {                                                                 \
        Matrix in = panel_matrix(&panels->args[0], slots);            \
        Matrix out = panel_matrix(&panels->out, slots);               \
        for (int64_t row = 0; row < rows; row++) {                    \
            const From *source = (From *)matrix_at(in, row, 0).data;  \
            To *target = (To *)matrix_at(out, row, 0).data;           \
            _Pragma("omp simd") for (int64_t i = 0; i < columns; i++) \
            {                                                         \
                From x = source[i];                                   \
                target[i] = (To)(__VA_ARGS__);                        \
            }                                                         \
        }                                                             \
    }

/* Defines a kernel that takes one element at a time, with any strides, from an expression in
 * ARG(T, index). For what has no vector form. */
#define SCALAR_KERNEL(name, To, ...)                                         \
    KERNEL(name)                                                             \
    {                                                                        \
        Matrix out = panel_matrix(&panels->out, slots);                      \
        for (int64_t row = 0; row < rows; row++) {                           \
            for (int64_t column = 0; column < columns; column++)             \
                *(To *)matrix_at(out, row, column).data = (To)(__VA_ARGS__); \
        }                                                                    \
    }
#define ARG(T, index) \
    (*(const T *)matrix_at(panel_matrix(&panels->args[index], slots), row, column).data)

#endif
