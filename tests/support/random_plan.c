#include "tests/support/random_plan.h"

#include <stdlib.h>

#include "ir/passes/passes.h"

enum {
    MAX_DEPTH = 2
};

static const int64_t sizes[] = {8, 8, 64, 64, 64, 200, 200, 1024, 0};

typedef struct Maker {
    Arena *arena;
    Plan *plan;
    unsigned seed;
    int step_count;
    int fragility; /* One plain step in this many can fail. */
} Maker;

typedef struct OpenBlock {
    Block *block;
    Ints visible;
    int depth;
} OpenBlock;

static int below(Maker *m, int bound)
{
    return rand_r(&m->seed) / 16 % bound;
}

static int64_t any_size(Maker *m)
{
    return sizes[below(m, COUNT_OF(sizes))];
}

static int64_t size_of(const Maker *m, int buffer)
{
    return m->plan->buffers.items[buffer].bytes;
}

static int add_buffer(Maker *m, int64_t bytes)
{
    return plan_add_buffer(m->arena, m->plan, bytes,
                           arena_format(m->arena, "t%d", m->plan->buffers.count));
}

/* Recent buffers are likelier, so that many die young. */
static int pick(Maker *m, const OpenBlock *open)
{
    int count = open->visible.count;
    return open->visible.items[count - 1 - below(m, below(m, 2) || count < 3 ? count : 3)];
}

static void add_read(Maker *m, Step *step, int buffer)
{
    PUSH(m->arena, &step->reads, operand_whole(m->arena, m->plan, buffer));
}

static Operand *add_write(Maker *m, Step *step, int64_t bytes)
{
    PUSH(m->arena, &step->writes, operand_whole(m->arena, m->plan, add_buffer(m, bytes)));
    return &step->writes.items[step->writes.count - 1];
}

static void append(Maker *m, OpenBlock *open, Step *step)
{
    PUSH(m->arena, &open->block->steps, step);
    FOR_EACH (write, step->writes)
        PUSH(m->arena, &open->visible, write.buffer);
}

static Step *plain_step(Maker *m, const OpenBlock *open, int read_count)
{
    Step *step = NEW(m->arena, Step);
    step->kind = below(m, 8) ? STEP_TILE : STEP_TAKE;
    step->flops = 10;
    step->can_fail = below(m, m->fragility) == 0;
    step->has_effect = below(m, 2 * m->fragility) == 0;
    PUSH(m->arena, &step->params, ++m->step_count);
    for (int i = 0; i < read_count; i++)
        add_read(m, step, pick(m, open));
    return step;
}

static void add_plain_step(Maker *m, OpenBlock *open)
{
    Step *step = plain_step(m, open, below(m, 4));
    for (int i = 0, count = 1 + below(m, 4) / 2; i < count; i++) {
        bool follows_read = i < step->reads.count && below(m, 4);
        Operand *write = add_write(
            m, step, follows_read ? size_of(m, step->reads.items[i].buffer) : any_size(m));
        if (follows_read && below(m, 3) == 0)
            write->updates = i;
        for (int read = 0; read < step->reads.count; read++)
            write->may_overwrite |= (uint64_t)(below(m, 4) != 0) << read;
    }
    append(m, open, step);
}

static void add_barrier(Maker *m, OpenBlock *open)
{
    Step *step = NEW(m->arena, Step);
    step->kind = STEP_BARRIER;
    for (int i = 0; i < 2; i++) {
        add_read(m, step, pick(m, open));
        add_write(m, step, size_of(m, step->reads.items[i].buffer));
    }
    append(m, open, step);
}

static int result_of_size(Maker *m, OpenBlock *open, int64_t bytes)
{
    for (int tries = 0; tries < 12; tries++) {
        int buffer = pick(m, open);
        if (size_of(m, buffer) == bytes)
            return buffer;
    }
    Step *step = plain_step(m, open, 2);
    add_write(m, step, bytes)->may_overwrite = 3;
    append(m, open, step);
    return step->writes.items[0].buffer;
}

static void add_steps(Maker *m, OpenBlock *open, int count);

static Block *inner_block(Maker *m, const OpenBlock *outer, Step *owner)
{
    OpenBlock open = {NEW(m->arena, Block), .depth = outer->depth + 1};
    if (owner->kind == STEP_LOOP)
        PUSH(m->arena, &open.block->parameters, add_buffer(m, sizeof(int64_t)));
    for (int i = owner->kind == STEP_BRANCH; i < owner->reads.count; i++)
        PUSH(m->arena, &open.block->parameters,
             add_buffer(m, size_of(m, owner->reads.items[i].buffer)));
    PUSH(m->arena, &open.visible, 0); /* The constant. */
    FOR_EACH (parameter, open.block->parameters)
        PUSH(m->arena, &open.visible, parameter);

    add_steps(m, &open, below(m, 6));
    FOR_EACH (write, owner->writes)
        PUSH(m->arena, &open.block->results, result_of_size(m, &open, size_of(m, write.buffer)));
    FOR_EACH (step, open.block->steps) {
        owner->can_fail |= step->can_fail;
        owner->has_effect |= step->has_effect;
    }
    return open.block;
}

static void add_control_step(Maker *m, OpenBlock *open, StepKind kind)
{
    Step *step = NEW(m->arena, Step);
    step->kind = kind;
    int write_count = 1 + below(m, 3);
    for (int i = 0, count = write_count + (kind == STEP_BRANCH) + below(m, 3); i < count; i++)
        add_read(m, step, pick(m, open));
    for (int i = 0; i < write_count; i++)
        add_write(m, step, size_of(m, step->reads.items[i + (kind == STEP_BRANCH)].buffer));
    if (kind == STEP_LOOP)
        PUSH(m->arena, &step->params, below(m, 4));
    for (int i = 0; i < 1 + (kind == STEP_BRANCH); i++)
        step->blocks[i] = inner_block(m, open, step);
    append(m, open, step);
}

static void add_steps(Maker *m, OpenBlock *open, int count)
{
    for (int i = 0; i < count; i++) {
        int kind = below(m, 14);
        if (kind < 2 && open->depth < MAX_DEPTH)
            add_control_step(m, open, kind ? STEP_LOOP : STEP_BRANCH);
        else if (kind == 2)
            add_barrier(m, open);
        else
            add_plain_step(m, open);
    }
}

static Port *add_port(Maker *m, Ports *ports, int64_t bytes)
{
    const char *name = arena_format(m->arena, "p%d", ports->count);
    PUSH(m->arena, ports,
         (Port){name, {DTYPE_UINT8, SHAPE(bytes)}, .declaration.grouping = {1, 2}});
    return &ports->items[ports->count - 1];
}

static Port *add_given(Maker *m, OpenBlock *open, Ports *ports, Space space)
{
    int buffer = add_buffer(m, any_size(m));
    m->plan->buffers.items[buffer].space = space;
    m->plan->buffers.items[buffer].slot = ports->count;
    PUSH(m->arena, &open->visible, buffer);
    return add_port(m, ports, size_of(m, buffer));
}

Plan random_plan(Arena *arena, unsigned seed)
{
    Plan plan = {.seed = seed, .replicas = 2};
    Maker m = {arena, &plan, seed, .fragility = seed % 2 ? 8 : 1000};
    OpenBlock open = {&plan.main};
    add_given(&m, &open, &plan.constants, SPACE_CONSTANT);
    add_given(&m, &open, &plan.inputs, SPACE_INPUT);
    for (int i = 0, count = below(&m, 6); i < count; i++) {
        Location *location =
            &add_given(&m, &open, &plan.variables, SPACE_VARIABLE)->declaration.location;
        location->off_chip = below(&m, 6) == 0;
        location->sharded = below(&m, 6) == 0;
    }
    add_steps(&m, &open, below(&m, seed % 3 ? 8 : 40));

    for (int i = 0, count = below(&m, 4); i < count; i++) {
        PUSH(arena, &plan.main.results, pick(&m, &open));
        add_port(&m, &plan.outputs, size_of(&m, plan.main.results.items[i]));
    }
    FOR_EACH (variable, plan.variables) {
        if (below(&m, 4) == 0)
            continue;
        PUSH(arena, &plan.assigned, variable_at);
        PUSH(arena, &plan.main.results, result_of_size(&m, &open, type_bytes(&variable.type)));
    }
    return plan;
}

typedef struct Unfinished {
    Module module;
    Plan *plan;
} Unfinished;

static void finish(void *context)
{
    Unfinished *job = context;
    pass_schedule(&job->module, job->plan);
    pass_assign_memory(&job->module, job->plan);
}

Status finish_plan(Arena *arena, Plan *plan, Options options, Error *error)
{
    return attempt(finish, &(Unfinished){{.arena = arena, .options = options}, plan}, error);
}
