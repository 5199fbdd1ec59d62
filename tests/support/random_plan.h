/* Seeded random plans, as code generation would hand them over: with updates, loops, branches,
 * barriers, failures, effects, repeated results and variables in every location. Their steps
 * compute nothing real; params[0] of a plain step tells it from the others. */
#ifndef GRAPHKILN_TESTS_SUPPORT_RANDOM_PLAN_H
#define GRAPHKILN_TESTS_SUPPORT_RANDOM_PLAN_H

#include "ir/core/options.h"
#include "ir/plan/plan.h"

Plan random_plan(Arena *arena, unsigned seed);

/* Schedules a plan and assigns its memory, as the compiler does. */
Status finish_plan(Arena *arena, Plan *plan, Options options, Error *error);

#endif
