/* A plan as text, one step a line, for people and for golden tests. */
#ifndef GRAPHKILN_IR_FORMATS_PLAN_TEXT_H
#define GRAPHKILN_IR_FORMATS_PLAN_TEXT_H

#include <stdio.h>

#include "ir/plan/plan.h"

/* Works before memory is assigned too. */
void plan_write_text(FILE *out, const Plan *plan);

#endif
