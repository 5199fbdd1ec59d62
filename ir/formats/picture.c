#include "ir/formats/picture.h"

#include <string.h>

enum {
    READABLE_BOXES = 160,
    DEEPEST_TRIED = 16,
    DEEPEST_OPEN = 64,
    SHORTEST_RUN = 25,
    MOST_RUNS = 40
};

typedef struct Layout {
    Arena *arena;
    const Graph *graph;
    PictureView view;
    Picture picture;
} Layout;

/* The ops whose names share their first `size` bytes. */
typedef struct NameScope {
    const char *path;
    size_t size;
    Ints ops;
} NameScope;

static Box *add_box(Layout *l, Box *parent, Box fields)
{
    Box *box = arena_copy(l->arena, &fields, sizeof fields);
    box->number = l->picture.box_count++;
    box->parent = parent;
    box->path = parent->path;
    box->level = parent->level + 1;
    PUSH(l->arena, &parent->children, box);
    return box;
}

static bool is_listed(GroupIds ids, const char *id)
{
    FOR_EACH (listed, ids) {
        if (strcmp(listed, id) == 0)
            return true;
    }
    return false;
}

static Box *add_group(Layout *l, Box *parent, const char *id, const char *title, Ints ops)
{
    Box *group = add_box(l, parent, (Box){.ops = ops, .id = id, .title = title});
    bool is_wanted = group->level <= l->view.depth || is_listed(l->view.expanded, id);
    group->is_open = is_wanted && group->level <= DEEPEST_OPEN && !is_listed(l->view.collapsed, id);
    l->picture.hides_some |= !group->is_open;
    return group;
}

static void fill_group(Layout *l, Box *group);

/* Runs start at round numbers, so that they keep their ids while a session grows. */
static void add_runs(Layout *l, Box *parent, Ints ops)
{
    int length = SHORTEST_RUN;
    while ((ops.items[ops.count - 1] - ops.items[0]) / length >= MOST_RUNS)
        length *= 2;
    for (int start = 0, end = 0; start < ops.count; start = end) {
        int first = ops.items[start];
        while (end < ops.count && ops.items[end] / length == first / length)
            end++;
        int last = ops.items[end - 1];
        Box *run = add_group(l, parent, arena_format(l->arena, "ops:%d-%d", first, last),
                             arena_format(l->arena, "ops %d to %d", first, last),
                             (Ints){ops.items + start, end - start});
        fill_group(l, run);
    }
}

static void add_ops(Layout *l, Box *parent, Ints ops)
{
    for (int i = 0; i < ops.count; i++) {
        Box box = {.op = l->graph->ops.items[ops.items[i]], .ops = {ops.items + i, 1}};
        l->picture.op_boxes[ops.items[i]] = add_box(l, parent, box);
    }
}

static void add_scope(Layout *l, Box *parent, const NameScope *scope)
{
    int size = (int)scope->size;
    const char *path = arena_format(l->arena, "%.*s", size, scope->path);
    const char *id = arena_format(l->arena, "scope:%.*s", size - 1, path);
    Box *group = add_group(l, parent, id, path + strlen(parent->path), scope->ops);
    group->path = path;
    fill_group(l, group);
}

/* An op goes by the name of its first result, or if it has none by that of its first operand. */
static const char *name_of(const Node *op)
{
    const Value *tensor = op->out.count ? node_result(op) : node_operand(op, 0);
    return tensor && tensor->name ? tensor->name : "";
}

/* The size of a name up to and with the slash that ends its next scope, or 0. No scope is empty. */
static size_t next_scope_size(const char *name, size_t path_size)
{
    const char *slash = name[path_size] ? strchr(name + path_size + 1, '/') : NULL;
    return slash ? (size_t)(slash - name) + 1 : 0;
}

static void fill_group(Layout *l, Box *group)
{
    if (!group->is_open) {
        FOR_EACH (index, group->ops)
            l->picture.op_boxes[index] = group;
        return;
    }
    size_t path_size = strlen(group->path);
    Map by_path = {0};
    VEC(NameScope *) scopes = {0};
    Ints loose = {0};
    FOR_EACH (index, group->ops) {
        const char *name = name_of(l->graph->ops.items[index]);
        size_t size = next_scope_size(name, path_size);
        NameScope *scope = size ? map_get(&by_path, name, size) : NULL;
        if (size && !scope) {
            scope = arena_copy(l->arena, &(NameScope){name, size}, sizeof *scope);
            map_put(l->arena, &by_path, name, size, scope);
            PUSH(l->arena, &scopes, scope);
        }
        Ints *ops = scope ? &scope->ops : &loose;
        PUSH(l->arena, ops, index);
    }
    if (scopes.count > READABLE_BOXES) {
        add_runs(l, group, group->ops);
        return;
    }
    FOR_EACH (scope, scopes)
        add_scope(l, group, scope);
    if (loose.count > READABLE_BOXES)
        add_runs(l, group, loose);
    else
        add_ops(l, group, loose);
}

bool is_optimizer(const Node *op)
{
    return strcmp(op->op->name, "minimize") == 0;
}

static Box *first_reader(const Layout *l, const Value *tensor)
{
    const Use *use = tensor->symbol->last_use;
    while (use && use->earlier)
        use = use->earlier;
    return use ? l->picture.op_boxes[use->op] : NULL;
}

static void place_tensor(Layout *l, Box *group, const Value *tensor)
{
    l->picture.tensor_boxes[tensor->id] =
        group->is_open ? add_box(l, group, (Box){.tensor = tensor}) : group;
}

/* A weight goes with its first reader. Inputs, and what nothing reads, stand apart. */
static void place_declared(Layout *l)
{
    Values apart = {0};
    FOR_EACH (tensor, l->graph->tensors) {
        if (tensor->kind == VALUE_RESULT)
            continue;
        Box *reader = tensor->kind == VALUE_INPUT ? NULL : first_reader(l, tensor);
        if (reader && reader->op && !is_optimizer(reader->op))
            place_tensor(l, reader->parent, tensor);
        else if (reader)
            place_tensor(l, reader, tensor);
        else
            PUSH(l->arena, &apart, tensor);
    }
    Box *group = l->picture.root;
    if (apart.count > READABLE_BOXES) {
        const char *title = arena_format(l->arena, "%d declared tensors", apart.count);
        group = add_group(l, group, "declared", title, (Ints){0});
    }
    FOR_EACH (tensor, apart)
        place_tensor(l, group, tensor);
}

static Picture lay_out(Arena *arena, const Graph *graph, PictureView view)
{
    Box *root = arena_copy(arena, &(Box){.path = "", .is_open = true}, sizeof *root);
    for (int i = 0; i < graph->ops.count; i++)
        PUSH(arena, &root->ops, i);
    Layout l = {arena, graph, view, {root}};
    l.picture.op_boxes = NEW_ARRAY(arena, Box *, graph->ops.count);
    l.picture.tensor_boxes = NEW_ARRAY(arena, Box *, graph->ir->module.value_count);
    fill_group(&l, root);
    place_declared(&l);
    return l.picture;
}

static int readable_depth(Arena *arena, const Graph *graph)
{
    int depth = 0;
    while (depth < DEEPEST_TRIED) {
        Picture deeper = lay_out(arena, graph, (PictureView){depth + 1});
        if (deeper.box_count > READABLE_BOXES)
            break;
        depth++;
        if (!deeper.hides_some)
            break;
    }
    return depth;
}

Picture picture_of(Arena *arena, const Graph *graph, PictureView view)
{
    if (view.depth == READABLE_DEPTH)
        view.depth = readable_depth(arena, graph);
    return lay_out(arena, graph, view);
}
