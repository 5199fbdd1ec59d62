/* Compiles a copy of a module, to learn what its plan would cost. It may bail. */
#ifndef GRAPHKILN_IR_PASSES_RECOMPUTE_TRIAL_H
#define GRAPHKILN_IR_PASSES_RECOMPUTE_TRIAL_H

#include "ir/passes/recompute/replay.h"

typedef struct Cost {
    int64_t peak_bytes; /* With nothing moved off chip but what was declared so. */
    double flops;
} Cost;

/* `replay` may be NULL. The module and its arena are left as they were. */
Cost try_compiling(const Module *module, const Replay *replay);

#endif
