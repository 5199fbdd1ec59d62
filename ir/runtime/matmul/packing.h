/* Part of B on its way into panels, whose rows are dense and a whole number of vectors. A B that
 * is read where it lies still has its last panel packed, if that would end within a vector. */
#ifndef GRAPHKILN_IR_RUNTIME_MATMUL_PACKING_H
#define GRAPHKILN_IR_RUNTIME_MATMUL_PACKING_H

#include "ir/runtime/matmul/matmul.h"

typedef struct Packing {
    const Matmul *matmul;
    Matrix source;
    int64_t rows;
    int64_t columns;
    char *panels;
    int64_t panel_rows;
    bool is_complete;

    /* It copies whole panels. What has to be transposed or converted, it can only fetch. */
    Errand errand;
    int64_t pieces;
    int64_t pieces_delegated;
} Packing;

void packing_start(Packing *packing, const Matmul *matmul, Matrix source, int64_t rows,
                   int64_t columns, char *panels);

/* Returns the errand for up to `pieces` more. Once it is run, it goes back in `packing->errand`. */
Errand packing_delegate(Packing *packing, int64_t pieces);

/* Does what the errands have not. */
void packing_complete(Packing *packing);

/* How many of the columns are in panels of one form, `*stride` apart. */
int64_t packing_even_columns(const Packing *packing, ptrdiff_t *stride);

/* The panel that starts at this column, packed or where it lies. */
Matrix packing_panel(const Packing *packing, int64_t column);

#endif
