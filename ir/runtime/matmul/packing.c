#include "ir/runtime/matmul/packing.h"

#include <string.h>

#include "ir/runtime/matmul/lanes.h"

static Errand errand_for(const Packing *packing)
{
    const Matmul *matmul = packing->matmul;
    Matrix source = packing->source;
    if (matmul->packs_b && !matmul->converts_b && source.column_stride == matmul->lane_bytes) {
        Errand errand = errand_over(source.data, source.row_stride, packing->rows,
                                    matmul->kernels->gemm_panel_bytes,
                                    packing->columns / matmul->panel_columns);
        errand.target = packing->panels;
        return errand;
    }
    if (!operand_has_lines(matmul->b))
        return (Errand){0};
    return errand_fetching(matmul->kernels, source, packing->rows, packing->columns);
}

void packing_start(Packing *packing, const Matmul *matmul, Matrix source, int64_t rows,
                   int64_t columns, char *panels)
{
    *packing = (Packing){matmul, source, rows, columns, panels, depth_in_lanes(matmul, rows)};
    packing->errand = errand_for(packing);
    packing->pieces = packing->errand.left;
}

static int64_t panel_width(const Packing *packing, int64_t column)
{
    return min_int(packing->matmul->panel_columns, packing->columns - column);
}

static bool is_packed(const Packing *packing, int64_t column)
{
    const Matmul *matmul = packing->matmul;
    int64_t bytes = panel_width(packing, column) * matmul->lane_bytes;
    return packing->matmul->packs_b || (bytes & (matmul->kernels->vector_bytes - 1)) != 0;
}

Matrix packing_panel(const Packing *packing, int64_t column)
{
    if (!is_packed(packing, column))
        return matrix_at(packing->source, 0, column);
    int lane_bytes = packing->matmul->lane_bytes;
    int64_t spare = packing->matmul->kernels->vector_bytes - 1;
    int64_t row_bytes = (panel_width(packing, column) * lane_bytes + spare) & ~spare;
    char *panels = packing->panels +
                   (packing->matmul->packs_b ? column * packing->panel_rows * lane_bytes : 0);
    return (Matrix){panels, row_bytes, lane_bytes};
}

int64_t packing_even_columns(const Packing *packing, ptrdiff_t *stride)
{
    const Matmul *matmul = packing->matmul;
    int64_t whole = packing->columns & -matmul->panel_columns;
    *stride =
        matmul->kernels->gemm_panel_bytes * (packing->matmul->packs_b ? packing->panel_rows : 1);
    return whole > 0 && is_packed(packing, whole) ? whole : packing->columns;
}

Errand packing_delegate(Packing *packing, int64_t pieces)
{
    packing->errand.left = min_int(pieces, packing->pieces - packing->pieces_delegated);
    packing->pieces_delegated += packing->errand.left;
    return packing->errand;
}

void packing_complete(Packing *packing)
{
    if (packing->is_complete)
        return;
    const Matmul *matmul = packing->matmul;
    int64_t copied = packing->errand.target ? packing->pieces_delegated : 0;
    packing->pieces_delegated = packing->pieces;
    packing->is_complete = true;
    for (int64_t column = 0; column < packing->columns; column += matmul->panel_columns) {
        int64_t row = min_int(copied, packing->rows);
        copied -= row;
        if (!is_packed(packing, column) || row == packing->rows)
            continue;
        Matrix panel = packing_panel(packing, column);
        int64_t width = panel_width(packing, column);
        /* Stale bits past the last column might be subnormal, and slow to multiply. */
        if (panel.row_stride != width * panel.column_stride)
            memset(panel.data, 0, (size_t)(packing->panel_rows * panel.row_stride));
        convert_factor(matmul, matrix_at(panel, row, 0), matrix_at(packing->source, row, column),
                       packing->rows - row, width);
    }
}
