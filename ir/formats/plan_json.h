/* A plan and its memory report as JSON. Each function returns NULL when memory runs out. */
#ifndef GRAPHKILN_IR_FORMATS_PLAN_JSON_H
#define GRAPHKILN_IR_FORMATS_PLAN_JSON_H

#include <jansson.h>

#include "ir/plan/plan.h"

/* {"steps", "buffers", "results", "flops", "memory"} */
json_t *plan_to_json(const Plan *plan);

/* The "memory" of an artifact's metadata: the report, and what was recomputed or moved. */
json_t *plan_memory_to_json(const Plan *plan);

#endif
