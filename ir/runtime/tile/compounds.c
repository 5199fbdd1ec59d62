#include "ir/runtime/tile/compounds.h"

/* outer(inner(a, b), c), or outer(c, inner(a, b)). Earlier ones are preferred. */
typedef struct Pattern {
    Primitive outer;
    Primitive inner;
    enum {
        LEFT = 1,
        RIGHT = 2,
        EITHER = LEFT | RIGHT
    } sides;
    Compound compound;
} Pattern;

static const Pattern patterns[] = {
    {PRIM_ADD, PRIM_MUL, EITHER, COMPOUND_MUL_ADD},
    {PRIM_SUB, PRIM_MUL, LEFT, COMPOUND_MUL_SUB},
    {PRIM_SUB, PRIM_MUL, RIGHT, COMPOUND_MUL_SUB_FROM},
    {PRIM_ADD, PRIM_ADD, EITHER, COMPOUND_ADD_ADD},
    {PRIM_MUL, PRIM_SUB, EITHER, COMPOUND_SUB_MUL},
    {PRIM_MUL, PRIM_ADD, EITHER, COMPOUND_ADD_MUL},
    {PRIM_MUL, PRIM_MUL, EITHER, COMPOUND_MUL_MUL},
    {PRIM_MAXIMUM, PRIM_ADD, EITHER, COMPOUND_ADD_MAX},
    {PRIM_MINIMUM, PRIM_MAXIMUM, EITHER, COMPOUND_MAX_MIN},
    {PRIM_EXP, PRIM_SUB, LEFT, COMPOUND_SUB_EXP},
    {PRIM_REDUCE_SUM, PRIM_MUL, LEFT, COMPOUND_DOT},
};

/* One that varies in fewer directions than its user is cheaper on its own. */
static bool can_absorb(const TileProgram *program, const TileValue *values, int index,
                       Primitive primitive, Spread spread)
{
    const TileInstruction *instruction = &program->instructions[index];
    return instruction->op == TILE_APPLY && instruction->primitive == primitive &&
           values[index].uses == 1 && values[index].spread == spread;
}

static bool can_dot(const TileProgram *program, const TileValue *values, int index)
{
    const TileValue *product = &values[index];
    return can_absorb(program, values, index, PRIM_MUL, product->spread) &&
           (values[product->args[0]].spread & values[product->args[1]].spread & SPREAD_COLUMNS);
}

static void absorb(TileValue *value, TileValue *inner)
{
    inner->is_absorbed = true;
    value->args[value->arg_count++] = inner->args[0];
    value->args[value->arg_count++] = inner->args[1];
}

static bool try_pattern(const TileProgram *program, TileValue *values, int index,
                        const Pattern *pattern, int side)
{
    const TileInstruction *outer = &program->instructions[index];
    TileValue *value = &values[index];
    if (!(pattern->sides & (side ? RIGHT : LEFT)))
        return false;
    int inner = outer->args[side];
    bool matches = pattern->compound == COMPOUND_DOT
                       ? can_dot(program, values, inner)
                       : can_absorb(program, values, inner, pattern->inner, value->spread);
    if (!matches)
        return false;

    value->is_compound = true;
    value->compound = pattern->compound;
    value->arg_count = 0;
    absorb(value, &values[inner]);
    if (outer->arg_count == 1)
        return true;

    int other = outer->args[1 - side];
    if (pattern->compound == COMPOUND_MUL_ADD &&
        can_absorb(program, values, other, PRIM_MUL, value->spread)) {
        value->compound = COMPOUND_MUL_ADD_MUL;
        absorb(value, &values[other]);
    } else {
        value->args[value->arg_count++] = other;
    }
    return true;
}

void find_compounds(const Kernels *kernels, const TileProgram *program, TileValue *values,
                    bool allows_dot)
{
    /* From the end, so that an instruction is settled before its arguments look for partners. */
    for (int index = program->count - 1; index >= 0; index--) {
        const TileInstruction *outer = &program->instructions[index];
        bool computes = outer->op == TILE_APPLY || (allows_dot && outer->op == TILE_REDUCE_COLUMNS);
        if (!computes || values[index].is_absorbed)
            continue;
        for (const Pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns);
             pattern++) {
            if (pattern->outer == outer->primitive &&
                kernels->lanes[outer->dtype].compound[pattern->compound] &&
                (try_pattern(program, values, index, pattern, 0) ||
                 try_pattern(program, values, index, pattern, 1)))
                break;
        }
    }
}
