/* Bends every op's example: each attribute to extreme values, and each operand to odd shapes.
 * The op may refuse, but must not crash, hang or build something that the verifiers reject. */
#include <jansson.h>
#include <stdlib.h>

#include "tests/support/example.h"
#include "tests/support/run.h"
#include "tests/support/suite.h"

static const json_int_t extremes[] = {INT64_MIN, -100, -1, 0, 1, 7, (1LL << 32) + 1, INT64_MAX};

static Example plain_example(Arena *arena, int index)
{
    Example example = example_parse(arena, runnable_op(index), DTYPE_FLOAT32);
    DTypeSet dtypes = example_dtypes(&example);
    if (dtype_in(DTYPE_FLOAT32, dtypes))
        return example;
    return example_parse(arena, example.op, (DType)__builtin_ctz(dtypes));
}

static void check_survives(const Example *example)
{
    Arena arena = {0};
    Error error;
    const char *document = example_document(&arena, example);
    name_case("%s", example->op->name);
    if (try_document(document, example_inputs(&arena, example), &error) == STATUS_INTERNAL)
        ck_abort_msg("%s: %s", error.detail, document);
    arena_free(&arena);
}

/* Takes `value`. */
static void try_attr(Example example, const char *name, json_t *value)
{
    json_t *attrs = json_loads(example.attrs, 0, NULL);
    json_object_set_new(attrs, name, value);
    char *text = json_dumps(attrs, 0);
    example.attrs = text;
    check_survives(&example);
    free(text);
    json_decref(attrs);
}

static json_t *repeated(json_int_t number, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(number));
    return list;
}

static void bend_list(const Example *example, const char *name, json_int_t number)
{
    static const int lengths[] = {0, 1, 2, 4, SHAPE_CAPACITY + 1};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        try_attr(*example, name, repeated(number, lengths[i]));

    json_t *attrs = json_loads(example->attrs, 0, NULL);
    const json_t *given = json_object_get(attrs, name);
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *list = json_deep_copy(given);
        json_array_set_new(list, i, json_integer(number));
        try_attr(*example, name, list);
    }
    json_decref(attrs);
}

static void bend_attr(const Example *example, const AttrSpec *spec)
{
    for (int i = 0; i < COUNT_OF(extremes); i++) {
        if (spec->kind == ATTR_INTS || spec->kind == ATTR_FLOATS)
            bend_list(example, spec->name, extremes[i]);
        else if (spec->kind == ATTR_INT || spec->kind == ATTR_FLOAT)
            try_attr(*example, spec->name, json_integer(extremes[i]));
    }
    if (spec->kind == ATTR_FLOAT)
        try_attr(*example, spec->name, json_string("NaN"));
    for (int truth = 0; spec->kind == ATTR_BOOL && truth < 2; truth++)
        try_attr(*example, spec->name, json_boolean(truth));
    for (int i = 0; spec->kind == ATTR_CHOICE && spec->choices[i]; i++)
        try_attr(*example, spec->name, json_string(spec->choices[i]));
    for (DType dtype = 0; spec->kind == ATTR_DTYPE && dtype < DTYPE_COUNT; dtype++)
        try_attr(*example, spec->name, json_string(dtype_name(dtype)));
}

START_TEST(extreme_attributes_are_run_or_refused)
{
    Arena arena = {0};
    Example example = plain_example(&arena, _i);
    for (int i = 0; i < op_attr_count(example.op); i++)
        bend_attr(&example, &example.op->attrs[i]);
    arena_free(&arena);
}

/* Every axis that has the size `from` takes the size `to`, so operands that agreed still do. */
static void resize_axes(int index, int64_t from, int64_t to)
{
    Arena arena = {0};
    Example example = plain_example(&arena, index);
    for (int i = 0; i < example.operands.count; i++) {
        ExampleTensor *x = &example.operands.items[i];
        for (int axis = 0; !x->data && axis < x->type.shape.rank; axis++) {
            if (x->type.shape.dims[axis] == from)
                x->type.shape.dims[axis] = to;
        }
    }
    check_survives(&example);
    arena_free(&arena);
}

START_TEST(odd_shapes_are_run_or_refused)
{
    const Shape shapes[] = {SCALAR_SHAPE,   SHAPE(0),
                            SHAPE(1),       SHAPE(2, 0),
                            SHAPE(1, 1, 1), SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3)};
    Arena arena = {0};
    for (int shape = 0; shape < COUNT_OF(shapes); shape++) {
        Example all = plain_example(&arena, _i);
        for (int i = 0; i < all.operands.count; i++) {
            if (all.operands.items[i].data)
                continue;
            Example one = plain_example(&arena, _i);
            one.operands.items[i].type.shape = all.operands.items[i].type.shape = shapes[shape];
            check_survives(&one);
        }
        check_survives(&all);
    }
    for (int64_t size = 1; size <= 5; size++) {
        resize_axes(_i, size, 0);
        resize_axes(_i, size, 1);
    }
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, extreme_attributes_are_run_or_refused, 0, runnable_op_count());
    tcase_add_loop_test(tests, odd_shapes_are_run_or_refused, 0, runnable_op_count());
}
