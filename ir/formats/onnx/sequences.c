/* Sequences whose lengths and positions are known, as exporters emit them for lists of tensors. */
#include <inttypes.h>
#include <string.h>

#include "ir/formats/onnx/importer.h"
#include "ir/ops/regions.h"
#include "ir/ops/rules.h"

/* The first input. The others are found too. */
static Values sequence_input(Step *step)
{
    const char *name = step->proto->n_input > 0 ? step->proto->input[0] : "";
    find_inputs(step, 1);
    for (const Frame *frame = step->frame; frame; frame = frame->outer) {
        const Values *items = map_get_text(&frame->sequences, name);
        if (items)
            return *items;
    }
    bail(STATUS_UNSUPPORTED, "\"%s\" is not a sequence that the model builds", name);
}

static void give_sequence(Step *step, Values first, Values second, Values third)
{
    Importer *importer = step->frame->importer;
    Values *items = NEW(&importer->arena, Values);
    values_append(&importer->arena, items, first);
    values_append(&importer->arena, items, second);
    values_append(&importer->arena, items, third);
    spend_work(importer, items->count);
    map_put_text(&importer->arena, &step->frame->sequences, step->proto->output[0], items);
}

/* One of `count` places. A negative position counts from the end of the sequence. */
static int position_at(const Step *step, int index, Values items, int count)
{
    int64_t given = index < step->inputs.count
                        ? known_integer(step_input(step, index), "the position")
                        : count - 1;
    int64_t position = given < 0 ? given + items.count : given;
    if (position < 0 || position >= count)
        bail(STATUS_INVALID, "a sequence of %d has no position %" PRId64, items.count, given);
    return (int)position;
}

static const Values none;

static void construct(Step *step)
{
    find_inputs(step, 0);
    take_int(step, "dtype", 0);
    for (int i = 0; i < step->inputs.count; i++)
        step_input(step, i);
    give_sequence(step, step->inputs, none, none);
}

static void insert(Step *step)
{
    Values items = sequence_input(step);
    int at = position_at(step, 2, items, items.count + 1);
    give_sequence(step, values_part(items, 0, at), VALUES(step_input(step, 1)),
                  values_part(items, at, items.count - at));
}

static void erase(Step *step)
{
    Values items = sequence_input(step);
    int at = position_at(step, 1, items, items.count);
    give_sequence(step, values_part(items, 0, at), values_part(items, at + 1, items.count - at - 1),
                  none);
}

static void pick(Step *step)
{
    Values items = sequence_input(step);
    name_outputs(step, values_part(items, position_at(step, 1, items, items.count), 1));
}

static void measure(Step *step)
{
    name_outputs(step, VALUES(literal_int(step, sequence_input(step).count)));
}

/* Applies squeeze or unsqueeze to each. */
static Values each_reshaped(Step *step, Values items, const char *op, int64_t axis)
{
    Values reshaped = {0};
    FOR_EACH (item, items)
        PUSH(&step->frame->importer->arena, &reshaped,
             emit(step, op, VALUES(item), ATTRS(WITH_SHAPE("axes", SHAPE(axis)))));
    return reshaped;
}

static void join(Step *step)
{
    Values items = sequence_input(step);
    int64_t axis = take_int(step, "axis", 0);
    if (take_int(step, "new_axis", 0))
        items = each_reshaped(step, items, "unsqueeze", axis);
    name_outputs(step, VALUES(emit(step, "concat", items, ATTRS(WITH_INT("axis", axis)))));
}

static Values parts_of_size(Step *step, Value *x, int axis, int64_t size)
{
    if (size < 1)
        refuse_shape(x, "it cannot be split into parts of %" PRId64, size);
    Values parts = {0};
    for (int64_t start = 0; start < dim_of(x, axis); start += size)
        PUSH(&step->frame->importer->arena, &parts,
             emit(step, "slice", VALUES(x),
                  ATTRS(WITH_SHAPE("start", SHAPE(start)), WITH_SHAPE("stop", SHAPE(start + size)),
                        WITH_SHAPE("axis", SHAPE(axis)))));
    return parts;
}

static void split(Step *step)
{
    find_inputs(step, 0);
    Value *x = step_input(step, 0);
    int axis = axis_resolve(take_int(step, "axis", 0), rank_of(x));
    bool keeps_axis = take_int(step, "keepdims", 1);
    Value *sizes = step->inputs.count > 1 ? step_input(step, 1) : NULL;
    Values parts;
    if (sizes && rank_of(sizes) > 0)
        parts = emit_op(step, "onnx.Split", step->inputs, ATTRS(WITH_INT("axis", axis)),
                        sizes->known ? (int)count_of(sizes) : 1);
    else
        parts =
            parts_of_size(step, x, axis, sizes ? known_integer(sizes, "the size of a part") : 1);
    give_sequence(step, sizes || keeps_axis ? parts : each_reshaped(step, parts, "squeeze", axis),
                  none, none);
}

StepHandler *sequence_handler(const char *type)
{
    static const struct {
        const char *type;
        StepHandler *handler;
    } handlers[] = {
        {"SequenceConstruct", construct}, {"SequenceEmpty", construct}, {"SequenceInsert", insert},
        {"SequenceErase", erase},         {"SequenceAt", pick},         {"SequenceLength", measure},
        {"ConcatFromSequence", join},     {"SplitToSequence", split},
    };
    for (int i = 0; i < COUNT_OF(handlers); i++) {
        if (strcmp(type, handlers[i].type) == 0)
            return handlers[i].handler;
    }
    return NULL;
}
