/* A plan as bytes, for the store.
 *
 * Tensor data up to SMALL_DATA_BYTES is part of the encoding. Larger data is named by its digest
 * alone, so whoever stores a plan also stores the large data of its constants and variables. */
#ifndef GRAPHKILN_IR_PLAN_ENCODING_H
#define GRAPHKILN_IR_PLAN_ENCODING_H

#include "ir/plan/plan.h"

/* The same plan always gives the same bytes. They live in the arena. */
Status plan_encode(Arena *arena, const Plan *plan, const void **bytes, size_t *size, Error *error);

/* The plan lives in the arena and borrows nothing. Gives STATUS_UNSUPPORTED for another
 * PLAN_VERSION, and STATUS_DAMAGED for bytes that are cut short or are no plan. */
Status plan_decode(Arena *arena, const void *bytes, size_t size, Plan *plan, Error *error);

#endif
