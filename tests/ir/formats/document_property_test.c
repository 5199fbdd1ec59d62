/* However a program reaches an Ir, it has one canonical form. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/source.h"
#include "tests/support/suite.h"

enum {
    PROGRAMS = 40,
    STATEMENTS = 60,
    DEEPEST_LOOP = 3
};

typedef enum Part {
    OPTIONS,
    GRAPHS,
    INPUTS,
    VARIABLES,
    CONSTANTS,
    OPS,
    OUTPUTS,
    PART_COUNT
} Part;

/* One entry of one of a document's lists. */
typedef struct Statement {
    Part part;
    const char *json;
} Statement;

typedef struct Program {
    Arena arena;
    unsigned random_state;
    VEC(Statement) statements;
    VEC(const char *) visible; /* Every tensor is float32[2]. */
    Ints loop_starts;          /* How many names were visible at each open loop. */
    int graph_count;
} Program;

static int below(Program *p, int limit)
{
    return rand_r(&p->random_state) % limit;
}

static const char *any_tensor(Program *p)
{
    return p->visible.items[below(p, p->visible.count)];
}

static const char *new_tensor(Program *p)
{
    PUSH(&p->arena, &p->visible,
         arena_format(&p->arena, "s%d/é%d", below(p, 3), p->statements.count));
    return p->visible.items[p->visible.count - 1];
}

#define ADD(p, part, ...) \
    PUSH(&(p)->arena, &(p)->statements, (Statement){part, arena_format(&(p)->arena, __VA_ARGS__)})

static void add_declaration(Program *p)
{
    static const char *const rest[] = {[INPUTS] = "'shape': [2]",
                                       [VARIABLES] = "'shape': [2], 'init': {'kind': 'uniform'}",
                                       [CONSTANTS] = "'data': ['NaN', 0.3]"};
    Part part = INPUTS + below(p, 3);
    ADD(p, part, "{'name': '%s', 'dtype': 'float', %s}", new_tensor(p), rest[part]);
}

/* Later graphs sort first by name, and some call an earlier one. */
static void add_graph(Program *p)
{
    const char *op = "'op': 'exp'";
    if (p->graph_count && below(p, 2))
        op = arena_format(&p->arena, "'op': 'call', 'attrs': {'graph': 'g%d'}",
                          99 - below(p, p->graph_count));
    ADD(p, GRAPHS,
        "{'name': 'g%d', 'inputs': [{'name': 'x', 'dtype': 'f4', 'shape': [2]}],"
        " 'ops': [{%s, 'inputs': ['x'], 'name': 'x'}], 'outputs': ['x__t0']}",
        99 - p->graph_count++, op);
}

static void add_op(Program *p, const char *op, const char *more_inputs, const char *attrs)
{
    const char *input = any_tensor(p);
    ADD(p, OPS, "{'op': '%s', 'inputs': ['%s'%s], 'attrs': {%s}, 'outputs': ['%s']}", op, input,
        more_inputs, attrs, new_tensor(p));
}

static void close_loop(Program *p)
{
    const char *next = any_tensor(p);
    p->visible.count = p->loop_starts.items[--p->loop_starts.count];
    ADD(p, OPS,
        "{'op': 'endForLoop', 'inputs': ['%s'], 'attrs': {'trip_count': 2}, 'outputs': ['%s']}",
        next, new_tensor(p));
}

static void add_statement(Program *p)
{
    int choice = below(p, 10);
    if (choice == 0) {
        add_declaration(p);
    } else if (choice == 1) {
        add_graph(p);
    } else if (choice == 2 && p->graph_count) {
        add_op(p, "call", "",
               arena_format(&p->arena, "'graph': 'g%d'", 99 - below(p, p->graph_count)));
    } else if (choice == 3 && p->loop_starts.count < DEEPEST_LOOP) {
        PUSH(&p->arena, &p->loop_starts, p->visible.count);
        add_op(p, "start_for_loop", "", "");
    } else if (choice == 4 && p->loop_starts.count) {
        close_loop(p);
    } else if (choice == 5 && !p->loop_starts.count) {
        ADD(p, OUTPUTS, "'%s'", any_tensor(p));
    } else if (choice == 6) {
        ADD(p, OPS, "{'op': 'add_', 'inputs': ['w', '%s']}", any_tensor(p));
    } else if (choice == 7) {
        ADD(p, OPS, "{'op': 'softmax', 'inputs': ['%s'], 'attrs': {'axis': %d}}", any_tensor(p),
            below(p, 2) - 1);
    } else {
        add_op(p, "mul", arena_format(&p->arena, ", %de%d", below(p, 999), below(p, 90) - 45), "");
    }
}

static void generate(Program *p)
{
    ADD(p, VARIABLES, "{'name': 'w', 'dtype': 'float32', 'data': [1, 2]}");
    PUSH(&p->arena, &p->visible, "w");
    while (p->statements.count < STATEMENTS)
        add_statement(p);
    while (p->loop_starts.count)
        close_loop(p);
    ADD(p, OPTIONS, "{'seed': %d}", below(p, 3));
}

static const char *fragment_of(Program *p, int first, int end)
{
    static const char *const keys[PART_COUNT] = {"options",   "graphs", "inputs", "variables",
                                                 "constants", "ops",    "outputs"};
    Writer writer = {0};
    put_open(&writer, '{');
    for (int part = OUTPUTS; part >= GRAPHS; part--) {
        put_key(&writer, keys[part]);
        put_open(&writer, '[');
        for (int i = first; i < end; i++) {
            Statement statement = p->statements.items[i];
            if ((int)statement.part == part)
                put_json(&writer, statement.json, strlen(statement.json));
        }
        put_close(&writer, ']');
    }
    if (end == p->statements.count)
        write_format(&writer, ", 'options': %s", p->statements.items[end - 1].json);
    put_close(&writer, '}');
    return written_text(&p->arena, &writer);
}

static void replay_changes(Program *p, const Ir *ir, const IrMark *mark, Ir *follower)
{
    Writer writer = {0};
    Error error;
    assert_ok(document_write_changes(&writer, ir, mark, &error), &error);
    const char *entry = written_text(&p->arena, &writer);
    json_t *json = json_parse_or_bail(&p->arena, entry, strlen(entry));
    assert_ok(document_replay(follower, json, &error), &error);
}

/* Goes ahead in two steps, fails at a third, and comes back. */
static void wander(Program *p, Ir *ir, int first)
{
    int last = p->statements.count;
    int middle = first + below(p, last - first);
    IrMark mark = ir_mark(ir);
    source_append(ir->main, fragment_of(p, first, middle));
    source_append(ir->main, fragment_of(p, middle, last));
    Error error;
    ck_assert(source_try_append(ir->main, fragment_of(p, 0, last), &error));
    ir_undo(ir, &mark);
}

START_TEST(every_route_gives_one_canonical_form)
{
    Program p = {.random_state = (unsigned)_i + 1};
    generate(&p);
    int count = p.statements.count;
    Ir *whole = source_read(fragment_of(&p, 0, count));
    const char *canonical = source_canonical(&p.arena, whole);

    enum {
        FRAGMENTED,
        REDONE,
        REPLAYED,
        RESUMED,
        REREAD,
        ROUTE_COUNT
    };
    Ir *routes[ROUTE_COUNT];
    for (int i = 0; i < ROUTE_COUNT; i++)
        routes[i] = source_read(i == REREAD ? canonical : "{}");
    for (int first = 0, end; first < count; first = end) {
        end = first + 1 + below(&p, count - first < 9 ? count - first : 9);
        const char *fragment = fragment_of(&p, first, end);
        IrMark mark = ir_mark(routes[FRAGMENTED]);
        source_append(routes[FRAGMENTED]->main, fragment);
        replay_changes(&p, routes[FRAGMENTED], &mark, routes[REPLAYED]);
        wander(&p, routes[REDONE], first);
        source_append(routes[REDONE]->main, fragment);

        const char *so_far = source_canonical(&p.arena, routes[RESUMED]);
        ir_free(routes[RESUMED]);
        routes[RESUMED] = source_read(so_far);
        source_append(routes[RESUMED]->main, fragment);
    }
    for (int i = 0; i < ROUTE_COUNT; i++) {
        ck_assert_msg(strcmp(source_canonical(&p.arena, routes[i]), canonical) == 0, "route %d", i);
        ir_free(routes[i]);
    }
    ir_free(whole);
    arena_free(&p.arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_route_gives_one_canonical_form, 0, PROGRAMS);
}
