/* The stages of memory assignment, in order. They take a scheduled plan, and may bail. */
#ifndef GRAPHKILN_IR_PASSES_MEMORY_ASSIGN_H
#define GRAPHKILN_IR_PASSES_MEMORY_ASSIGN_H

#include "ir/passes/memory/blocks.h"

/* Brings off-chip and sharded variables in before each use, and writes them back. */
void place_variables(Arena *arena, Plan *plan);

/* Gives each buffer its space and slot, and adds the copies that sharing cannot avoid. Temporaries
 * that share storage get the same slot. Returns the number of such slots. */
int share_storage(Arena *arena, Plan *plan);

/* Turns those slots into offsets, and records how large and how full the arenas are. */
void lay_out_arenas(Arena *arena, Plan *plan, int slot_count);

/* All three. */
void assign_memory(Arena *arena, Plan *plan);

#endif
