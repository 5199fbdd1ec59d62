/* A plan for debugging: the artifact's own program with more outputs, or with watches on its ops.
 * It runs on the same variables and draws the same random numbers. */
#ifndef GRAPHKILN_IR_DRIVER_VARIANT_H
#define GRAPHKILN_IR_DRIVER_VARIANT_H

#include "ir/driver/run.h"

/* All zeros is none. */
typedef struct Variant {
    const Plan *plan;
    Ir *ir;
    Arena arena;
} Variant;

/* It may bail, and variant_free() is due even then. */
void variant_compile(Variant *variant, const Artifact *artifact, const RunOptions *options,
                     Deadline *deadline);
void variant_free(Variant *variant);

#endif
