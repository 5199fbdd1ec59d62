/* Runs random plans in a simulator, before and after memory assignment. A step there fills each
 * write with a hash of all that it read, so any wrong byte reaches the results. */
#include <string.h>
#include <xxhash.h>

#include "ir/plan/report.h"
#include "ir/plan/storage.h"
#include "ir/plan/verify.h"
#include "tests/support/random_plan.h"
#include "tests/support/suite.h"

enum {
    SEEDS = 6000,
    SPACE_COUNT = SPACE_STEP_COUNT + 1,
    MAX_SLOTS = 8,
    MAX_READS = 8,
};

typedef struct Simulator {
    Arena *arena;
    const Plan *plan;
    bool is_placed; /* Otherwise each temporary has memory of its own, and values are copied. */
    uint8_t *memory[SPACE_COUNT][MAX_SLOTS];
    uint8_t **address; /* By buffer. */
    uint64_t effects;
    uint64_t first_variables;
} Simulator;

static size_t size_of(const Simulator *s, int buffer)
{
    return (size_t)s->plan->buffers.items[buffer].bytes;
}

static uint64_t hash_of(const Simulator *s, int buffer, uint64_t seed)
{
    return XXH3_64bits_withSeed(s->address[buffer], size_of(s, buffer), seed);
}

static void fill(uint8_t *bytes, size_t size, uint64_t hash)
{
    for (size_t at = 0; at < size; at += sizeof hash, hash = hash * 6364136223846793005U + 1)
        memcpy(bytes + at, &hash, sizeof hash);
}

static uint64_t hash_ports(const Simulator *s, Space space, Ports ports)
{
    uint64_t hash = 0;
    FOR_EACH (port, ports)
        hash =
            XXH3_64bits_withSeed(s->memory[space][port_at], (size_t)type_bytes(&port.type), hash);
    return hash;
}

/* Where memory is assigned, blocks pass nothing: their buffers are in the right place already. */
static void pass(Simulator *s, int from, int to)
{
    if (!s->is_placed)
        s->address[to] = arena_copy(s->arena, s->address[from], size_of(s, from));
}

static bool may_be_replaced(const Simulator *s, const Step *step, int index)
{
    FOR_EACH (write, step->writes) {
        if (write_may_replace(&write, index) &&
            s->address[write.buffer] == s->address[step->reads.items[index].buffer])
            return true;
    }
    return false;
}

static void run_plain_step(Simulator *s, const Step *step)
{
    if (s->is_placed && step->can_fail &&
        hash_ports(s, SPACE_VARIABLE, s->plan->variables) != s->first_variables)
        ck_abort_msg("plan %d: a variable changed before a step that can fail", (int)s->plan->seed);
    uint64_t hash = (uint64_t)step->params.items[0];
    uint64_t before[MAX_READS] = {0};
    FOR_EACH (read, step->reads) {
        before[read_at] = hash_of(s, read.buffer, 0);
        hash = hash_of(s, read.buffer, hash);
    }
    FOR_EACH (write, step->writes) {
        if (write.updates != NO_OPERAND) {
            pass(s, step->reads.items[write.updates].buffer, write.buffer);
            hash = hash_of(s, write.buffer, hash);
        }
    }
    FOR_EACH (write, step->writes)
        fill(s->address[write.buffer], size_of(s, write.buffer), hash + (uint64_t)write_at);
    FOR_EACH (read, step->reads) {
        if (!may_be_replaced(s, step, read_at) && hash_of(s, read.buffer, 0) != before[read_at])
            ck_abort_msg("plan %d: a step overwrote its own read", (int)s->plan->seed);
    }
    if (step->has_effect)
        s->effects = s->effects * 31 + hash;
}

static void run_block(Simulator *s, const Block *block);

static void run_loop(Simulator *s, const Step *step)
{
    const Block *body = step->blocks[0];
    FOR_EACH (read, step->reads)
        pass(s, read.buffer,
             read_at < step->writes.count ? step->writes.items[read_at].buffer
                                          : body->parameters.items[1 + read_at]);
    for (int64_t i = 0; i < step->params.items[0]; i++) {
        memcpy(s->address[body->parameters.items[0]], &i, sizeof i);
        FOR_EACH (write, step->writes)
            pass(s, write.buffer, body->parameters.items[1 + write_at]);
        run_block(s, body);
        FOR_EACH (write, step->writes)
            pass(s, body->results.items[write_at], write.buffer);
    }
}

static void run_branch(Simulator *s, const Step *step)
{
    const Block *taken = step->blocks[hash_of(s, step->reads.items[0].buffer, 0) % 2];
    FOR_EACH (parameter, taken->parameters)
        pass(s, step->reads.items[1 + parameter_at].buffer, parameter);
    run_block(s, taken);
    FOR_EACH (write, step->writes)
        pass(s, taken->results.items[write_at], write.buffer);
}

static void run_block(Simulator *s, const Block *block)
{
    FOR_EACH (step, block->steps) {
        if (step->kind == STEP_LOOP) {
            run_loop(s, step);
        } else if (step->kind == STEP_BRANCH) {
            run_branch(s, step);
        } else if (step->kind == STEP_BARRIER) {
            FOR_EACH (write, step->writes)
                pass(s, step->reads.items[write_at].buffer, write.buffer);
        } else if (step->kind == STEP_COPY || step->kind == STEP_TRANSFER) {
            int source = step->reads.items[0].buffer;
            memcpy(s->address[step->writes.items[0].buffer], s->address[source],
                   size_of(s, source));
        } else {
            run_plain_step(s, step);
        }
    }
}

static void add_ports(Simulator *s, Space space, Ports ports)
{
    FOR_EACH (port, ports) {
        size_t size = (size_t)type_bytes(&port.type);
        s->memory[space][port_at] = arena_alloc(s->arena, size);
        fill(s->memory[space][port_at], size, space * MAX_SLOTS + (uint64_t)port_at);
    }
}

/* Returns a hash of all that a caller could see afterwards. */
static uint64_t simulate(Arena *arena, const Plan *plan, bool is_placed)
{
    Simulator s = {arena, plan, is_placed,
                   .address = NEW_ARRAY(arena, uint8_t *, plan->buffers.count)};
    add_ports(&s, SPACE_INPUT, plan->inputs);
    add_ports(&s, SPACE_OUTPUT, plan->outputs);
    add_ports(&s, SPACE_VARIABLE, plan->variables);
    add_ports(&s, SPACE_CONSTANT, plan->constants);
    s.memory[SPACE_ARENA][0] = arena_alloc(arena, (size_t)plan->arena_bytes);
    s.memory[SPACE_OFF_CHIP][0] = arena_alloc(arena, (size_t)plan->off_chip_arena_bytes);
    FOR_EACH (buffer, plan->buffers) {
        bool is_own = !is_placed && buffer.space == SPACE_ARENA;
        s.address[buffer_at] = is_own ? arena_alloc(arena, (size_t)buffer.bytes)
                                      : s.memory[buffer.space][buffer.slot] + buffer.offset;
    }
    s.first_variables = hash_ports(&s, SPACE_VARIABLE, plan->variables);
    run_block(&s, &plan->main);

    for (int i = 0; !is_placed && i < plan->main.results.count; i++) {
        int assignment = i - plan->outputs.count;
        uint8_t **port = assignment < 0
                             ? &s.memory[SPACE_OUTPUT][i]
                             : &s.memory[SPACE_VARIABLE][plan->assigned.items[assignment]];
        *port = s.address[plan->main.results.items[i]];
    }
    return s.effects + 3 * hash_ports(&s, SPACE_INPUT, plan->inputs) +
           5 * hash_ports(&s, SPACE_OUTPUT, plan->outputs) +
           7 * hash_ports(&s, SPACE_VARIABLE, plan->variables) +
           11 * hash_ports(&s, SPACE_CONSTANT, plan->constants);
}

/* Returns the peak, or the best peak of a refusal. */
static int64_t check_plan(unsigned seed, Options options, Status *status)
{
    Arena arena = {0};
    Error error;
    Plan plan = random_plan(&arena, seed);
    uint64_t expected = simulate(&arena, &plan, false);
    *status = finish_plan(&arena, &plan, options, &error);
    if (*status != STATUS_OK && (*status != STATUS_OVER_BUDGET || !options.memory_budget_bytes))
        ck_abort_msg("plan %u: %s", seed, error.detail);
    if (plan_verify(&plan, &error) != STATUS_OK)
        ck_abort_msg("plan %u: %s", seed, error.detail);
    if (simulate(&arena, &plan, true) != expected)
        ck_abort_msg("plan %u gives other results once its memory is assigned", seed);
    int64_t peak = plan_memory_report(&plan).peak_bytes;
    arena_free(&arena);
    return peak;
}

START_TEST(assigned_plans_compute_what_they_did_before)
{
    Options options = DEFAULT_OPTIONS;
    options.optimize = _i;
    Status status = STATUS_OK;
    for (unsigned seed = 0; seed < SEEDS; seed++)
        check_plan(seed, options, &status);
    ck_assert_int_eq(status, STATUS_OK);
}

START_TEST(moving_off_chip_keeps_results_and_meets_the_budget)
{
    int met = 0;
    for (unsigned seed = 0; seed < SEEDS / 3; seed++) {
        Options options = DEFAULT_OPTIONS;
        Status status = STATUS_OK;
        options.memory_budget_bytes = 1 + check_plan(seed, options, &status) * 3 / 4;
        int64_t peak = check_plan(seed, options, &status);
        if ((peak <= options.memory_budget_bytes) != (status == STATUS_OK))
            ck_abort_msg("plan %u: the status does not match the peak", seed);
        met += status == STATUS_OK;
    }
    ck_assert_int_gt(met, SEEDS / 30);
}

/* Moves one temporary onto another. The verifier must object whenever that changes a result. */
START_TEST(the_verifier_catches_harmful_overlaps)
{
    int caught = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        Arena arena = {0};
        Error error;
        Plan plan = random_plan(&arena, seed);
        uint64_t expected = simulate(&arena, &plan, false);
        finish_plan(&arena, &plan, DEFAULT_OPTIONS, &error);
        Buffer *moved = &plan.buffers.items[seed * 7 % (unsigned)plan.buffers.count];
        if (moved->space == SPACE_ARENA)
            moved->offset = seed % 4 * alignment_for(moved->bytes);
        if (plan_verify(&plan, &error) != STATUS_OK)
            caught++;
        else if (simulate(&arena, &plan, true) != expected)
            ck_abort_msg("plan %u passed the verifier with a harmful overlap", seed);
        arena_free(&arena);
    }
    ck_assert_int_gt(caught, SEEDS / 10);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, assigned_plans_compute_what_they_did_before, 0, 2);
    tcase_add_test(tests, moving_off_chip_keeps_results_and_meets_the_budget);
    tcase_add_test(tests, the_verifier_catches_harmful_overlaps);
}
