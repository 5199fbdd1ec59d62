/* Chooses which axis of a tile program's space is its rows. */
#ifndef GRAPHKILN_IR_PASSES_CODEGEN_ROWS_H
#define GRAPHKILN_IR_PASSES_CODEGEN_ROWS_H

#include "ir/passes/codegen/task.h"

/* Reorders all but the last axis, in the space and in each of the views. */
void choose_rows(Arena *arena, Shape *space, Views reads, Views writes);

#endif
