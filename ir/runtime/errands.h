/* Describes memory for a kernel to bring in on the side. */
#ifndef GRAPHKILN_IR_RUNTIME_ERRANDS_H
#define GRAPHKILN_IR_RUNTIME_ERRANDS_H

#include <stdlib.h>

#include "ir/runtime/runner.h"

static inline Errand errand_over(const char *source, ptrdiff_t stride, int64_t strip_length,
                                 ptrdiff_t strip_stride, int64_t strips)
{
    return (Errand){.source = source,
                    .stride = stride,
                    .strip_stride = strip_stride,
                    .strip_length = strip_length,
                    .left_in_strip = strip_length,
                    .left = strip_length * strips};
}

/* For a matrix whose rows or columns are contiguous. It goes along them. */
static inline Errand errand_fetching(const Kernels *kernels, Matrix matrix, int64_t rows,
                                     int64_t columns)
{
    bool goes_down =
        matrix.row_stride != 0 &&
        (matrix.column_stride == 0 || labs(matrix.row_stride) < labs(matrix.column_stride));
    Matrix lines = goes_down ? matrix_flipped(matrix) : matrix;
    int64_t line_count = goes_down ? columns : rows;
    int piece_bytes = kernels->gemm_panel_bytes;
    int64_t pieces = divide_up((goes_down ? rows : columns) * lines.column_stride, piece_bytes);
    if (pieces <= 1)
        return errand_over(lines.data, lines.row_stride, line_count, 0, 1);
    return errand_over(lines.data, piece_bytes, pieces, lines.row_stride, line_count);
}

#endif
