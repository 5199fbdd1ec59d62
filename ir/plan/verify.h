/* Checks that a plan is safe to run and computes what its steps say. A failure is our bug. */
#ifndef GRAPHKILN_IR_PLAN_VERIFY_H
#define GRAPHKILN_IR_PLAN_VERIFY_H

#include "ir/plan/plan.h"

/* For any plan: every view stays inside its buffer, and each buffer is written once, before it is
 * read, in its own block. Gives STATUS_INTERNAL otherwise. */
Status plan_verify_steps(const Plan *plan, Error *error);

/* Once memory is assigned: the same, and that buffers stay inside their spaces, nothing is
 * overwritten while it is needed, and no variable changes before a step that can fail. */
Status plan_verify(const Plan *plan, Error *error);

/* How both report a fault: it bails. `step` may be NULL, and `buffer` NO_BUFFER. */
_Noreturn void plan_reject(const Plan *plan, const Step *step, int buffer, const char *fault);

#endif
