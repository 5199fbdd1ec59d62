/* Functions, If, Loop and Scan. What can be a block becomes one. A branch on a known condition is
 * inlined, and a loop whose shapes differ from pass to pass is unrolled. */
#include <inttypes.h>
#include <string.h>

#include "ir/formats/onnx/importer.h"
#include "ir/ops/regions.h"

static Arena *arena_of(const Step *step)
{
    return &step->frame->importer->arena;
}

void inline_function(Step *step, const Function *function)
{
    const Onnx__FunctionProto *proto = function->proto;
    find_inputs(step, 0);
    if ((size_t)step->inputs.count > proto->n_input)
        bail(STATUS_BAD_SIGNATURE, "got %d inputs, but takes %zu", step->inputs.count,
             proto->n_input);
    spend_work(step->frame->importer, (int64_t)(proto->n_input + proto->n_output));
    Map left_out = {0};
    Frame *frame = frame_inside(step->frame);
    *frame = (Frame){frame->importer,      NULL,
                     frame->depth,         function->opset,
                     .function = function, .arguments = &step->attributes,
                     .left_out = &left_out};
    for (int i = 0; i < (int)proto->n_input; i++) {
        if (i < step->inputs.count && step->inputs.items[i])
            bind_tensor(frame, proto->input[i], step->inputs.items[i]);
        else
            set_add(arena_of(step), &left_out, proto->input[i]);
    }
    import_nodes(frame, proto->node, proto->n_node);
    Values results = {0};
    for (size_t i = 0; i < proto->n_output; i++)
        PUSH(arena_of(step), &results, find_tensor(frame, proto->output[i]));
    name_outputs(step, results);
}

static Values inline_graph(Step *step, const GraphProto *graph, Values arguments)
{
    if (graph->n_input != (size_t)arguments.count)
        bail(STATUS_BAD_SIGNATURE, "its graph takes %zu inputs, but gets %d", graph->n_input,
             arguments.count);
    spend_work(step->frame->importer, (int64_t)(graph->n_input + graph->n_output));
    Frame *frame = frame_inside(step->frame);
    FOR_EACH (argument, arguments)
        bind_tensor(frame, graph->input[argument_at]->name, argument);
    declare_weights(frame, graph);
    import_nodes(frame, graph->node, graph->n_node);
    Values results = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        PUSH(arena_of(step), &results, find_tensor(frame, graph->output[i]->name));
    return results;
}

static void import_if(Step *step)
{
    find_inputs(step, 0);
    Value *condition = step_input(step, 0);
    const GraphProto *first = take_graph(step, "then_branch");
    const GraphProto *second = take_graph(step, "else_branch");
    Values none = {0};
    if (condition->known) {
        name_outputs(
            step,
            inline_graph(step, known_integer(condition, "the condition") ? first : second, none));
        return;
    }
    emit_op(step, "start_if_block", VALUES(condition), NULL, 0);
    emit_op(step, "start_else_block", inline_graph(step, first, none), NULL, 0);
    Values results = inline_graph(step, second, none);
    name_outputs(step, emit_op(step, "end_if_block", results, NULL, results.count));
}

/* A Loop or a Scan. Its results are the last carried values, and then a stack of each other
 * value that the body gives. */
typedef struct Repetition {
    Step *step;
    const GraphProto *body;
    bool is_scan;
    bool has_condition;
    int64_t count; /* At most. */
    Values initial;
    Values scanned; /* Each pass gets a slice of the first axis. */
    int stack_count;
    Values results;
} Repetition;

/* Returns the next carried values and the values to stack. `goes_on` is the body's condition. */
static Values run_pass(const Repetition *r, Value *iteration, Values carried, bool *goes_on)
{
    Arena *arena = arena_of(r->step);
    Values arguments = {0};
    if (!r->is_scan) {
        Value *truth = ir_scalar(&r->step->frame->importer->b, DTYPE_BOOL, true);
        values_append(arena, &arguments, VALUES(iteration, truth));
    }
    values_append(arena, &arguments, carried);
    FOR_EACH (whole, r->scanned)
        PUSH(arena, &arguments, emit(r->step, "onnx.Gather", VALUES(whole, iteration), NULL));
    Values results = inline_graph(r->step, r->body, arguments);
    *goes_on = !r->has_condition || known_integer(results.items[0], "the trip count");
    return values_part(results, !r->is_scan, carried.count + r->stack_count);
}

static Value *as_layer(Step *step, Value *x)
{
    return emit(step, "unsqueeze", VALUES(x), ATTRS(WITH_SHAPE("axes", SHAPE(0))));
}

/* The block carries the iteration, the loop's own values and the stacks. Returns them as the body
 * sees them, and sets `next` to what run_pass() gives. */
static Values open_loop(const Repetition *r, Values stacks, Values *next)
{
    Step *step = r->step;
    Values initial = {0};
    PUSH(arena_of(step), &initial, literal_int(step, 0));
    values_append(arena_of(step), &initial, r->initial);
    values_append(arena_of(step), &initial, stacks);
    Values seen = emit_op(step, "start_for_loop", initial, NULL, initial.count);
    bool goes_on;
    *next = run_pass(r, seen.items[0], values_part(seen, 1, r->initial.count), &goes_on);
    if (!goes_on)
        bail(STATUS_UNSUPPORTED, "a block cannot end early");
    return seen;
}

/* Only a trial of the body tells their types. */
static Values empty_stacks(const Repetition *r)
{
    Step *step = r->step;
    Ir *ir = step->frame->importer->ir;
    Values stacks = {0};
    if (r->stack_count == 0)
        return stacks;
    IrMark mark = ir_mark(ir);
    Values next;
    open_loop(r, stacks, &next);
    Type *types = NEW_ARRAY(arena_of(step), Type, r->stack_count);
    for (int i = 0; i < r->stack_count; i++) {
        types[i] = *as_layer(step, next.items[r->initial.count + i])->type;
        types[i].shape.dims[0] = r->count;
    }
    ir_undo(ir, &mark);
    for (int i = 0; i < r->stack_count; i++)
        PUSH(arena_of(step), &stacks,
             emit(step, "init", (Values){0},
                  ATTRS(WITH_SHAPE("shape", types[i].shape), WITH_DTYPE("dtype", types[i].dtype))));
    return stacks;
}

static void repeat_as_block(void *context)
{
    Repetition *r = context;
    Step *step = r->step;
    Values given;
    Values seen = open_loop(r, empty_stacks(r), &given);
    Value *iteration = seen.items[0];
    Values next = {0};
    PUSH(arena_of(step), &next, emit(step, "add", VALUES(iteration, literal_int(step, 1)), NULL));
    FOR_EACH (value, given) {
        if (value_at >= r->initial.count)
            value = emit(step, "dynamic_update",
                         VALUES(seen.items[1 + value_at], iteration, as_layer(step, value)),
                         ATTRS(WITH_SHAPE("axes", SHAPE(0)), WITH_SHAPE("sizes", SHAPE(1))));
        PUSH(arena_of(step), &next, value);
    }
    Values last =
        emit_op(step, "end_for_loop", next, ATTRS(WITH_INT("trip_count", r->count)), next.count);
    r->results = values_part(last, 1, last.count - 1);
}

static void repeat_unrolled(Repetition *r)
{
    Step *step = r->step;
    Values carried = r->initial;
    Values *layers = NEW_ARRAY(arena_of(step), Values, r->stack_count);
    if (r->count == 0 && r->stack_count > 0)
        bail(STATUS_UNSUPPORTED, "stacking the outputs of no passes is not supported");
    bool goes_on = true;
    for (int64_t pass = 0; pass < r->count && goes_on; pass++) {
        Values given = run_pass(r, literal_int(step, pass), carried, &goes_on);
        carried = values_part(given, 0, carried.count);
        for (int i = 0; i < r->stack_count; i++)
            PUSH(arena_of(step), &layers[i], as_layer(step, given.items[carried.count + i]));
    }
    values_append(arena_of(step), &r->results, carried);
    for (int i = 0; i < r->stack_count; i++)
        PUSH(arena_of(step), &r->results, emit(step, "concat", layers[i], NULL));
}

static void repeat(Repetition *r)
{
    r->stack_count = (int)r->body->n_output - !r->is_scan - r->initial.count;
    if (r->stack_count < 0)
        bail(STATUS_BAD_SIGNATURE, "its body has too few outputs for %d carried values",
             r->initial.count);
    Status status = STATUS_UNSUPPORTED;
    if (r->count > 1 && r->count < INT32_MAX)
        status = ir_change(r->step->frame->importer->ir, repeat_as_block, r, attempt_error());
    if (status == STATUS_UNSUPPORTED || status == STATUS_SHAPE_MISMATCH)
        repeat_unrolled(r);
    else
        or_bail(status);
}

static Values inputs_between(const Step *step, int first, int end)
{
    Values inputs = {0};
    for (int i = first; i < end; i++)
        PUSH(arena_of(step), &inputs, step_input(step, i));
    return inputs;
}

static void import_loop(Step *step)
{
    find_inputs(step, 0);
    const Value *limit = step->inputs.count > 0 ? step->inputs.items[0] : NULL;
    const Value *condition = step->inputs.count > 1 ? step->inputs.items[1] : NULL;
    if (!limit && !condition)
        bail(STATUS_INVALID, "with no trip count and no condition, it never ends");
    Repetition r = {step, take_graph(step, "body"), .has_condition = condition != NULL,
                    .initial = inputs_between(step, 2, step->inputs.count)};
    r.count = limit ? known_integer(limit, "the trip count") : INT64_MAX;
    if (r.count < 0 || (condition && !known_integer(condition, "the trip count")))
        r.count = 0;
    repeat(&r);
    name_outputs(step, r.results);
}

/* How a Scan lays out each of its inputs, or of its outputs. */
typedef struct Layouts {
    Attr axes;
    Attr directions;
} Layouts;

static int64_t item_or_zero(Attr list, int index)
{
    if (list.count > 0 && index >= list.count)
        bail(STATUS_BAD_SIGNATURE, "a list of axes or directions has only %d items", list.count);
    return list.count > 0 ? list.integers[index] : 0;
}

static Value *directed(Step *step, Value *x, Layouts layouts, int index)
{
    if (!item_or_zero(layouts.directions, index))
        return x;
    return emit(step, "slice", VALUES(x), ATTRS(WITH_SHAPE("step", SHAPE(-1))));
}

/* Moves the scanned axis to the front, or back from there. */
static Value *turned(Step *step, Value *x, Layouts layouts, int index, bool is_to_front)
{
    int axis = axis_resolve(item_or_zero(layouts.axes, index), rank_of(x));
    Shape order = {rank_of(x)};
    for (int i = 0; i < order.rank; i++)
        order.dims[i] = i > axis ? i : (i + (is_to_front ? axis : 1)) % (axis + 1);
    return axis ? emit(step, "transpose", VALUES(x), ATTRS(WITH_SHAPE("permutation", order))) : x;
}

static void import_scan(Step *step)
{
    if (step->frame->opset < 9)
        bail(STATUS_UNSUPPORTED, "Scan with a batch axis, before opset 9, is not supported");
    find_inputs(step, 0);
    int64_t scanned_count = take_int(step, "num_scan_inputs", 0);
    if (scanned_count < 1 || scanned_count > step->inputs.count)
        bail(STATUS_BAD_SIGNATURE, "\"num_scan_inputs\" is %" PRId64 ", with %d inputs",
             scanned_count, step->inputs.count);
    Layouts in = {take_attr(step, "scan_input_axes", ATTR_INTS),
                  take_attr(step, "scan_input_directions", ATTR_INTS)};
    Layouts out = {take_attr(step, "scan_output_axes", ATTR_INTS),
                   take_attr(step, "scan_output_directions", ATTR_INTS)};
    int state_count = step->inputs.count - (int)scanned_count;
    Repetition r = {step, take_graph(step, "body"), true,
                    .initial = inputs_between(step, 0, state_count)};
    for (int i = 0; i < scanned_count; i++) {
        Value *whole =
            directed(step, turned(step, step_input(step, state_count + i), in, i, true), in, i);
        if (i > 0 && dim_of(whole, 0) != r.count)
            bail(STATUS_SHAPE_MISMATCH, "the scanned inputs differ in length");
        r.count = dim_of(whole, 0);
        PUSH(arena_of(step), &r.scanned, whole);
    }
    repeat(&r);
    Values results = {0};
    FOR_EACH (result, r.results) {
        int i = result_at - state_count;
        PUSH(arena_of(step), &results,
             i < 0 ? result : turned(step, directed(step, result, out, i), out, i, false));
    }
    name_outputs(step, results);
}

StepHandler *control_handler(const char *type)
{
    if (strcmp(type, "If") == 0)
        return import_if;
    if (strcmp(type, "Loop") == 0)
        return import_loop;
    return strcmp(type, "Scan") == 0 ? import_scan : NULL;
}
