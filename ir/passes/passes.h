/* The compiler's passes, in the order in which pipeline.c runs them. Each may bail. */
#ifndef GRAPHKILN_IR_PASSES_PASSES_H
#define GRAPHKILN_IR_PASSES_PASSES_H

#include "ir/core/ir.h"
#include "ir/plan/plan.h"

/* From a Module of primitives to a plan whose buffers are not placed yet (see plan.h). */
void pass_layout(Module *module);
void pass_codegen(Module *module, Plan *plan);

/* Runs after the last CSE and DCE, and before pass_layout(). Recomputes what lies between
 * checkpoints, and what the memory budget calls for. A checkpoint is a barrier of one operand. */
void pass_recompute(Module *module);

/* Both are required, and read the options themselves. The second may bail STATUS_OVER_BUDGET. */
void pass_schedule(Module *module, Plan *plan);
void pass_assign_memory(Module *module, Plan *plan);

/* An Evaluator: runs one primitive on the baseline kernels. */
void evaluate_primitive(Arena *arena, Node *node);

#endif
