#ifndef GRAPHKILN_IR_RUNTIME_KERNELS_TRANSPOSES_H
#define GRAPHKILN_IR_RUNTIME_KERNELS_TRANSPOSES_H

#include "ir/runtime/kernels/table.h"

/* Copies elements of 1, 2, 4 or 8 bytes that are adjacent down each column of `in`, and along each
 * row of `out`. The two do not overlap, and each side is at least 2. */
void FOR_THIS_ISA(transpose)(Matrix out, Matrix in, int64_t rows, int64_t columns, int size);

#endif
