/* The orders that the steps of a block may run in. Every function here may bail. */
#ifndef GRAPHKILN_IR_PASSES_MEMORY_DEPENDENCIES_H
#define GRAPHKILN_IR_PASSES_MEMORY_DEPENDENCIES_H

#include "ir/passes/memory/blocks.h"

/* How a buffer is used in its block. Steps are known by their places there. */
typedef struct Usage {
    int writer;       /* Or NO_STEP. */
    int first_update; /* The step that starts the chain of updates which ends in it. */
    bool is_updated;
    int original; /* Itself, or what it stands for behind a barrier. */
    Ints readers; /* Ascending and distinct. Not kept for constants, which blocks share. */
} Usage;

typedef struct Task {
    Step *step;
    Ints before; /* The deepest first. */
    Ints after;
} Task;

/* The block's steps, then a barrier that stands between what can fail and what writes variables. */
typedef VEC(Task) Tasks;

/* One for each buffer, to be filled in block by block. */
Usage *usages_new(Arena *arena, const Plan *plan);

/* Also renames what is read behind a barrier, so that barriers can be dropped once the steps are
 * in order. `owner` is the block's loop or branch, or NULL. */
Tasks find_dependencies(Arena *arena, const Plan *plan, const Step *owner, Block *block,
                        Usage *usages);

#endif
