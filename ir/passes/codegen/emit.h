/* Turns groups into steps, for emit.c and emit_tile.c. */
#ifndef GRAPHKILN_IR_PASSES_CODEGEN_EMIT_H
#define GRAPHKILN_IR_PASSES_CODEGEN_EMIT_H

#include "ir/passes/codegen/fuse.h"

typedef VEC(TileInstruction) TileInstructions;

typedef struct Emitter {
    Arena *arena;
    Plan *plan;
    bool fuses;
    TileInstructions room; /* Each program is built here, and then copied at its own size. */
} Emitter;

/* Gives the view's tensor a buffer if it has none. */
Operand emit_operand(Emitter *e, View view);

/* A step with no operands yet, named after the source op of `task`. */
Step *emit_step(Emitter *e, StepKind kind, const Task *task);

/* How a message begins if the task fails: its source op, and what it checks. */
const char *failure_subject(Emitter *e, const Task *task);

Step *emit_tile_step(Emitter *e, const Group *group);

#endif
