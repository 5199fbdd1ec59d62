/* A plan for debugging: the artifact's own program with more outputs, or with watches on its ops.
 * It runs on the same variables and draws the same random numbers. */
#ifndef GRAPHKILN_IR_DRIVER_VARIANT_H
#define GRAPHKILN_IR_DRIVER_VARIANT_H

#include <stdatomic.h>

#include "ir/driver/run.h"

/* It never changes, so threads may share it. */
typedef struct Variant {
    const Plan *plan;
    const char *key; /* Tells what was asked for. */
    atomic_int references;
    Ir *ir;
    Arena arena;
} Variant;

/* Compiles the variant, unless the artifact's last one is the same. It may bail, and
 * variant_release() is due even then. */
void variant_acquire(Variant **variant, Artifact *artifact, const RunOptions *options,
                     Deadline *deadline);
void variant_release(Variant *variant);

#endif
