/* Strided copies: plain, filling and transposing. */
#include "ir/runtime/kernels/map.h"

enum {
    SIDE = LANE_COUNT(Bits),
    LONG_ROW_BYTES = 1024
};

INLINE void copy_row(char *target, const char *source, int64_t bytes, int size)
{
    if (bytes > LONG_ROW_BYTES) {
        memmove(target, source, (size_t)bytes);
        return;
    }
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        store(target + at, load(source + at));
    if (at < bytes)
        store_lanes(target + at, load_lanes(source + at, bytes - at, size), bytes - at, size);
}

INLINE void fill_row(char *target, const char *element, int64_t bytes, int size)
{
    Bits repeated = load_repeated(element, size);
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        store(target + at, repeated);
    if (at < bytes)
        store_lanes(target + at, repeated, bytes - at, size);
}

/* The compiler turns a constant step into vector shuffles. */
INLINE void copy_stepping(char *restrict target, const char *restrict source, int64_t count,
                          int size, int step)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * size, source + i * size * step, (size_t)size);
}

/* Interleaving the two halves of a square, once for each bit of its side, transposes it. */
INLINE void transpose_vectors(Bits *square)
{
    UNROLLED
    for (int bit = 1; bit < SIDE; bit *= 2) {
        Bits mixed[SIDE];
        UNROLLED
        for (int i = 0; i < SIDE / 2; i++) {
            mixed[2 * i] = INTERLEAVE(square[i], square[i + SIDE / 2], 0);
            mixed[2 * i + 1] = INTERLEAVE(square[i], square[i + SIDE / 2], 1);
        }
        UNROLLED
        for (int i = 0; i < SIDE; i++)
            square[i] = mixed[i];
    }
}

/* Up to SIDE by SIDE four-byte elements. The source's columns and the target's rows are vectors. */
INLINE void transpose_square(Matrix out, Matrix in, int64_t rows, int64_t columns)
{
    Bits square[SIDE];
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        const char *column = in.data + (i < columns ? i : 0) * in.column_stride;
        square[i] = rows == SIDE ? load(column) : load_first(column, 4 * rows);
    }
    transpose_vectors(square);
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        if (i < rows && columns == SIDE)
            store(out.data + i * out.row_stride, square[i]);
        else if (i < rows)
            store_first(out.data + i * out.row_stride, square[i], 4 * columns);
    }
}

static void transpose(Matrix out, Matrix in, int64_t rows, int64_t columns)
{
    for (int64_t column = 0; column < columns; column += SIDE) {
        int64_t width = columns - column < SIDE ? columns - column : SIDE;
        for (int64_t row = 0; row < rows; row += SIDE) {
            int64_t height = rows - row < SIDE ? rows - row : SIDE;
            Matrix target = matrix_at(out, row, column);
            Matrix source = matrix_at(in, row, column);
            if (height == SIDE && width == SIDE)
                transpose_square(target, source, SIDE, SIDE);
            else
                transpose_square(target, source, height, width);
        }
    }
}

INLINE Matrix flipped(Matrix matrix)
{
    return (Matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

INLINE void copy_scattered(Matrix out, Matrix in, int64_t count, int size)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(matrix_at(out, 0, i).data, matrix_at(in, 0, i).data, (size_t)size);
}

INLINE void copy_rows(Matrix out, Matrix in, int64_t rows, int64_t columns, int size)
{
    /* Any step that has no loop of its own will do for a target with gaps. */
    ptrdiff_t step = out.column_stride == size ? in.column_stride / size : -2;
    for (; rows > 0; rows--, out.data += out.row_stride, in.data += in.row_stride) {
        if (step == 1)
            copy_row(out.data, in.data, columns * size, size);
        else if (step == 0 && size <= 8)
            fill_row(out.data, in.data, columns * size, size);
        else if (step == -1)
            copy_stepping(out.data, in.data, columns, size, -1);
        else if (step == 2)
            copy_stepping(out.data, in.data, columns, size, 2);
        else
            copy_scattered(out, in, columns, size);
    }
}

INLINE bool is_transposition(Matrix out, Matrix in)
{
    return out.column_stride == 4 && in.row_stride == 4 && in.column_stride != 4 &&
           in.column_stride != 0;
}

INLINE void copy_elements(Matrix out, Matrix in, int64_t rows, int64_t columns, int size)
{
    bool may_transpose = size == 4 && rows > 1 && columns > 1;
    if (may_transpose && is_transposition(out, in))
        transpose(out, in, rows, columns);
    else if (may_transpose && is_transposition(flipped(out), flipped(in)))
        transpose(flipped(out), flipped(in), columns, rows);
    else
        copy_rows(out, in, rows, columns, size);
}

#define DEFINE_COPY(size)                                                               \
    KERNEL(copy_##size)                                                                 \
    {                                                                                   \
        Matrix out = panel_matrix(&panels->out, slots);                                 \
        copy_elements(out, panel_matrix(&panels->args[0], slots), rows, columns, size); \
    }

DEFINE_COPY(1)
DEFINE_COPY(2)
DEFINE_COPY(4)
DEFINE_COPY(8)
DEFINE_COPY(16)

void FOR_THIS_ISA(fill_copies)(Kernels *table)
{
    table->copy[1] = copy_1;
    table->copy[2] = copy_2;
    table->copy[4] = copy_4;
    table->copy[8] = copy_8;
    table->copy[16] = copy_16;
}
