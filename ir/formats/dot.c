/* Every op and declared tensor is put in a box, alone or with the rest of its name scope. Edges
 * join boxes, from a name's last writer to its readers. */
#include "ir/formats/dot.h"

#include <string.h>

#include "ir/formats/describe.h"

enum {
    READABLE_BOXES = 160,
    DEEPEST_TRIED = 16
};

typedef struct Box {
    int number;
    const Node *op;      /* The box is one of: an op, */
    const Value *tensor; /* a declared tensor, */
    const char *scope;   /* a name scope, */
    int first_op;        /* or a run of ops from this one. */
    int op_count;
} Box;

typedef struct Drawing {
    Writer *writer;
    Arena *arena;
    const Graph *graph;
    int depth;
    int run_length; /* Above 1, ops are drawn in runs: no scopes were few enough. */
    bool hides_scopes;
    VEC(Box *) boxes;
    Map scopes;
    Box **op_boxes;
    Box **writers;      /* By a Value's id: the box that last wrote it. */
    VEC(Box *) openers; /* Of the blocks that are open. */
    Map edges;
} Drawing;

static Box *add_box(Drawing *d, Box box)
{
    box.number = d->boxes.count;
    PUSH(d->arena, &d->boxes, arena_copy(d->arena, &box, sizeof box));
    return d->boxes.items[box.number];
}

/* The box of the scope that hides a name, or NULL if the name is not deep enough. */
static Box *scope_box(Drawing *d, const char *name)
{
    const char *end = name;
    for (int level = 0; end && level <= d->depth; level++)
        end = strchr(end + 1, '/');
    if (!end)
        return NULL;
    size_t size = (size_t)(end - name);
    Box *box = map_get(&d->scopes, name, size);
    if (!box) {
        box = add_box(d, (Box){.scope = arena_format(d->arena, "%.*s", (int)size, name)});
        map_put(d->arena, &d->scopes, name, size, box);
    }
    d->hides_scopes = true;
    return box;
}

/* An op goes by its first result, or if it has none by its first operand. */
static const char *op_label(const Node *op)
{
    const Value *tensor = op->out.count ? node_result(op) : node_operand(op, 0);
    return tensor ? tensor->name : NULL;
}

static Box *place_op(Drawing *d, int index)
{
    if (d->run_length > 1)
        return index % d->run_length ? d->op_boxes[index - 1]
                                     : add_box(d, (Box){.first_op = index});
    const Node *op = d->graph->ops.items[index];
    Box *box = op_label(op) ? scope_box(d, op_label(op)) : NULL;
    return box ? box : add_box(d, (Box){.op = op});
}

/* A weight hides in the same box as its first reader. */
static Box *place_declared(Drawing *d, const Value *tensor)
{
    const Use *use = tensor->symbol->last_use;
    while (use && use->earlier)
        use = use->earlier;
    if (use && tensor->kind != VALUE_INPUT && !d->op_boxes[use->op]->op)
        return d->op_boxes[use->op];
    Box *box = scope_box(d, tensor->name);
    return box ? box : add_box(d, (Box){.tensor = tensor});
}

static Drawing lay_out(Drawing d, int depth, int run_length)
{
    const Graph *graph = d.graph;
    d.depth = depth;
    d.run_length = run_length;
    d.op_boxes = NEW_ARRAY(d.arena, Box *, graph->ops.count);
    d.writers = NEW_ARRAY(d.arena, Box *, graph->ir->module.value_count);
    for (int i = 0; i < graph->ops.count; i++) {
        d.op_boxes[i] = place_op(&d, i);
        d.op_boxes[i]->op_count++;
    }
    FOR_EACH (tensor, graph->tensors) {
        if (tensor->kind != VALUE_RESULT)
            d.writers[tensor->id] = place_declared(&d, tensor);
    }
    return d;
}

static Drawing lay_out_readably(Drawing blank)
{
    Drawing best = lay_out(blank, 0, 1);
    if (best.boxes.count > READABLE_BOXES)
        return lay_out(blank, 0, 2 + 2 * blank.graph->ops.count / READABLE_BOXES);
    while (best.hides_scopes && best.depth < DEEPEST_TRIED) {
        Drawing deeper = lay_out(blank, best.depth + 1, 1);
        if (deeper.boxes.count > READABLE_BOXES)
            break;
        best = deeper;
    }
    return best;
}

/* Inside quotes, Graphviz gives meaning to the backslash, and to entities such as &lt;. */
static void write_escaped(Writer *writer, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            write_char(writer, '\\');
        write_char(writer, *text);
        if (*text == '&')
            write_text(writer, "amp;");
    }
}

static void write_tensor_line(Writer *writer, const Value *tensor)
{
    write_text(writer, "\\n");
    write_escaped(writer, tensor->name);
    write_format(writer, ": %s", type_text(&tensor->type).text);
}

static void write_tensor_id(Writer *writer, const Value *tensor)
{
    write_text(writer, ", id=\"tensor:");
    write_escaped(writer, tensor->symbol->graph->name);
    write_char(writer, '/');
    write_escaped(writer, tensor->name);
    write_char(writer, '"');
}

static void write_op_box(Writer *writer, const Node *op)
{
    enum {
        MOST_RESULTS_SHOWN = 4
    };
    write_format(writer, "%s%s", op->op->name, op->is_twin ? "_" : "");
    for (int i = 0; i < op_attr_count(op->op); i++) {
        if (op->attrs[i].kind == ATTR_GRAPH) {
            write_char(writer, ' ');
            write_escaped(writer, op->attrs[i].graph->name);
        }
    }
    for (int i = 0; i < op->out.count && i < MOST_RESULTS_SHOWN; i++)
        write_tensor_line(writer, op->out.items[i]);
    if (op->out.count > MOST_RESULTS_SHOWN)
        write_format(writer, "\\nand %d more", op->out.count - MOST_RESULTS_SHOWN);
    write_char(writer, '"');
    if (op->out.count)
        write_tensor_id(writer, node_result(op));
}

static void write_terminal(Writer *writer, const char *kind, const Value *tensor, const char *color)
{
    write_text(writer, kind);
    write_tensor_line(writer, tensor);
    write_format(writer, "\", style=\"filled,rounded\", fillcolor=\"%s\"", color);
}

static void write_box(Writer *writer, const Box *box)
{
    static const char *const colors[] = {
        [VALUE_INPUT] = "#dbeafe", [VALUE_VARIABLE] = "#fef3c7", [VALUE_CONSTANT] = "#e5e7eb"};
    write_format(writer, "  n%d [label=\"", box->number);
    if (box->op) {
        write_op_box(writer, box->op);
    } else if (box->tensor) {
        ValueKind kind = box->tensor->kind;
        write_terminal(writer, value_kind_names[kind], box->tensor, colors[kind]);
        write_tensor_id(writer, box->tensor);
    } else if (box->scope) {
        write_escaped(writer, box->scope);
        write_format(writer, "/\\n%d ops\", shape=box3d, id=\"scope:", box->op_count);
        write_escaped(writer, box->scope);
        write_char(writer, '"');
    } else {
        write_format(writer, "ops %d to %d\", shape=box3d", box->first_op,
                     box->first_op + box->op_count - 1);
    }
    write_text(writer, "];\n");
}

static void write_edge(Drawing *d, const Box *from, const Box *to)
{
    int key[2] = {from->number, to->number};
    if (from == to || map_get(&d->edges, key, sizeof key))
        return;
    map_put(d->arena, &d->edges, arena_copy(d->arena, key, sizeof key), sizeof key, d);
    write_format(d->writer, "  n%d -> n%d;\n", from->number, to->number);
}

static void note_writes(Drawing *d, const Node *op, Box *box)
{
    FOR_EACH (result, op->out)
        d->writers[result->id] = box;
    FOR_EACH (place, op->writes)
        d->writers[op->in.items[place]->id] = box;
    if (op->is_twin)
        d->writers[op->in.items[0]->id] = box;
}

static void write_edges_into(Drawing *d, const Node *op, Box *box)
{
    FOR_EACH (input, op->in) {
        if (input && input->symbol)
            write_edge(d, d->writers[input->id], box);
    }
}

/* A block's markers are joined, since what one takes decides what the next gives. */
static void write_block_edge(Drawing *d, const Node *op, Box *box)
{
    if ((op->op->flags & OP_CLOSES_BLOCK) && d->openers.count)
        write_edge(d, d->openers.items[--d->openers.count], box);
    if (op->op->flags & OP_OPENS_BLOCK)
        PUSH(d->arena, &d->openers, box);
}

static void write_outputs(Drawing *d)
{
    for (int i = 0; i < d->graph->outputs.count; i++) {
        const Value *output = d->graph->outputs.items[i];
        write_format(d->writer, "  o%d [label=\"", i);
        write_terminal(d->writer, "output", output, "#dcfce7");
        write_format(d->writer, "];\n  n%d -> o%d;\n", d->writers[output->id]->number, i);
    }
}

static void write_drawing(Writer *writer, Arena *scratch, const void *subject)
{
    Drawing blank = *(const Drawing *)subject;
    blank.arena = scratch;
    Drawing d = blank.depth < 0 ? lay_out_readably(blank) : lay_out(blank, blank.depth, 1);

    write_text(writer, "digraph \"");
    write_escaped(writer, d.graph->name);
    write_text(writer, "\" {\n  node [shape=box, fontname=\"sans-serif\", fontsize=10];\n");
    FOR_EACH (box, d.boxes)
        write_box(writer, box);
    for (int i = 0; i < d.graph->ops.count; i++) {
        write_edges_into(&d, d.graph->ops.items[i], d.op_boxes[i]);
        write_block_edge(&d, d.graph->ops.items[i], d.op_boxes[i]);
        note_writes(&d, d.graph->ops.items[i], d.op_boxes[i]);
    }
    write_outputs(&d);
    write_text(writer, "}\n");
}

Status graph_write_dot(Writer *writer, const Graph *graph, int depth, Error *error)
{
    write_with_scratch(writer, write_drawing, &(Drawing){writer, .graph = graph, .depth = depth});
    return writer_finish(writer, error);
}
