/* Finds the instructions that one compound kernel can do together. */
#ifndef GRAPHKILN_IR_RUNTIME_TILE_COMPOUNDS_H
#define GRAPHKILN_IR_RUNTIME_TILE_COMPOUNDS_H

#include "ir/runtime/tile/code.h"

/* What the assembler knows of one instruction's value. */
typedef struct TileValue {
    Spread spread;
    int uses;
    int writes; /* How many of its uses are TILE_WRITE. */
    int slot;

    bool is_absorbed; /* A compound kernel computes it on the way. */
    bool is_compound;
    Compound compound;
    int arg_count; /* The instruction's, or the compound's. */
    int args[TILE_MAX_ARGS];
} TileValue;

void find_compounds(const TileProgram *program, TileValue *values);

#endif
