#include "ir/runtime/matmul/packing.h"

#include <string.h>

Packing packing_start(const Matmul *matmul, Matrix source, int64_t rows, int64_t columns,
                      char *panels, bool packs_all)
{
    Packing packing = {matmul, source, rows, columns, panels, packs_all};
    int size = dtype_size(matmul->b->dtype);
    int panel_bytes = matmul->kernels->gemm_panel_bytes;
    bool has_dense_rows = source.column_stride == size;
    if (has_dense_rows && packs_all && size == matmul->lane_bytes) {
        packing.errand = errand_over(source.data, source.row_stride, rows, panel_bytes,
                                     columns / matmul->panel_columns);
        packing.errand.target = panels;
    } else if (operand_has_lines(matmul->b)) {
        packing.errand = errand_fetching(matmul->kernels, source, rows, columns);
    }
    packing.pieces = packing.errand.left;
    return packing;
}

static int64_t panel_width(const Packing *packing, int64_t column)
{
    return min_int(packing->matmul->panel_columns, packing->columns - column);
}

static bool is_packed(const Packing *packing, int64_t column)
{
    const Matmul *matmul = packing->matmul;
    int64_t bytes = panel_width(packing, column) * matmul->lane_bytes;
    return packing->packs_all || (bytes & (matmul->kernels->vector_bytes - 1)) != 0;
}

Matrix packing_panel(const Packing *packing, int64_t column)
{
    if (!is_packed(packing, column))
        return matrix_at(packing->source, 0, column);
    int lane_bytes = packing->matmul->lane_bytes;
    int64_t spare = packing->matmul->kernels->vector_bytes - 1;
    int64_t row_bytes = (panel_width(packing, column) * lane_bytes + spare) & ~spare;
    char *panels = packing->panels + (packing->packs_all ? column * packing->rows * lane_bytes : 0);
    return (Matrix){panels, row_bytes, lane_bytes};
}

int64_t packing_even_columns(const Packing *packing, ptrdiff_t *stride)
{
    const Matmul *matmul = packing->matmul;
    int64_t whole = packing->columns & -matmul->panel_columns;
    *stride = matmul->kernels->gemm_panel_bytes * (packing->packs_all ? packing->rows : 1);
    return whole > 0 && is_packed(packing, whole) ? whole : packing->columns;
}

Errand packing_delegate(Packing *packing, int64_t pieces)
{
    packing->errand.left = min_int(pieces, packing->pieces - packing->pieces_delegated);
    packing->pieces_delegated += packing->errand.left;
    return packing->errand;
}

void packing_complete(const Packing *packing)
{
    const Matmul *matmul = packing->matmul;
    int64_t copied = packing->errand.target ? packing->pieces_delegated : 0;
    for (int64_t column = 0; column < packing->columns; column += matmul->panel_columns) {
        int64_t row = min_int(copied, packing->rows);
        copied -= row;
        if (!is_packed(packing, column) || row == packing->rows)
            continue;
        Matrix panel = packing_panel(packing, column);
        int64_t width = panel_width(packing, column);
        /* Stale bits past the last column might be subnormal, and slow to multiply. */
        if (panel.row_stride != width * panel.column_stride)
            memset(panel.data, 0, (size_t)(packing->rows * panel.row_stride));
        copy_to_lanes(matmul->kernels, matmul->b->dtype, matrix_at(panel, row, 0),
                      matrix_at(packing->source, row, column), packing->rows - row, width);
    }
}
