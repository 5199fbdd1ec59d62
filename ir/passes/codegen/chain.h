/* Makes a step the feeder of the one that reads its result, so that the result is never stored. */
#ifndef GRAPHKILN_IR_PASSES_CODEGEN_CHAIN_H
#define GRAPHKILN_IR_PASSES_CODEGEN_CHAIN_H

#include "ir/plan/plan.h"

void chain_steps(Arena *arena, Plan *plan);

#endif
