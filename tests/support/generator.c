#include "tests/support/generator.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "ir/core/element.h"

int64_t below(Generator *g, int64_t limit)
{
    return (nrand48(g->state) >> 8) % limit;
}

bool one_in(Generator *g, int odds)
{
    return below(g, odds) == 0;
}

bool is_float(const Name *x)
{
    return dtype_in(x->type.dtype, DTYPES_FLOAT);
}

DType any_dtype(Generator *g)
{
    if (g->takes_gradients)
        return DTYPE_FLOAT64;
    if (!one_in(g, 3))
        return DTYPE_FLOAT32;
    return ANY_OF(g, DType, DTYPE_FLOAT64, DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_INT32, DTYPE_INT64,
                  DTYPE_INT8, DTYPE_UINT8, DTYPE_INT16, DTYPE_UINT32, DTYPE_UINT64);
}

int64_t any_size(Generator *g, int64_t others)
{
    if (one_in(g, 40))
        return 0;
    int64_t size = one_in(g, 3) ? ANY_OF(g, int64_t, 8, 16, 17, 33, 64, 100, 515, 1030, 2500)
                                : 1 + below(g, 5);
    return size * (others ? others : MOST_ELEMENTS / 5) > MOST_ELEMENTS ? 1 : size;
}

Shape any_shape(Generator *g)
{
    Shape shape = SCALAR_SHAPE;
    for (int rank = ANY_OF(g, int, 0, 1, 2, 2, 2, 3, 3, 4); rank > 0; rank--)
        shape_append(&shape, any_size(g, shape_count(&shape)));
    return shape;
}

Name *add_name(Generator *g, Name model)
{
    Name *name = NEW(g->arena, Name);
    *name = (Name){arena_format(g->arena, "t%d", g->name_count++),
                   model.type,
                   model.bound,
                   model.error,
                   model.has_loose_zeros,
                   .depth = g->depth};
    PUSH(g->arena, &g->visible, name);
    return name;
}

Name *write_op(Generator *g, Name model, const char *format, ...)
{
    char statement[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(statement, sizeof statement, format, arguments);
    va_end(arguments);
    Name *name = add_name(g, model);
    write_format(&g->text, "%s = %s\n", name->text, statement);
    return name;
}

const char *use(Name *x)
{
    x->is_read = true;
    return x->text;
}

static void add_data(Generator *g, const Name *name, int64_t low, int64_t high)
{
    DType dtype = name->type.dtype;
    int64_t count = shape_count(&name->type.shape);
    char *bytes = arena_alloc(g->arena, (size_t)type_bytes(&name->type));
    bool has_specials = is_float(name) && !g->takes_gradients && one_in(g, 3);
    for (int64_t i = 0; i < count; i++) {
        double number = (double)(low + below(g, high - low + 1));
        if (number == 0 && one_in(g, 2))
            number = -0.0;
        if (has_specials && one_in(g, 2 + (int)count / 3))
            number = ANY_OF(g, double, NAN, INFINITY, -INFINITY);
        element_from_double(dtype, number, bytes + i * dtype_size(dtype));
    }
    PUSH(g->arena, &g->graph.data, (NamedTensor){name->text, {name->type, bytes}});
}

Name *new_input(Generator *g, Type type, int64_t low, int64_t high)
{
    Name *name = add_name(g, (Name){.type = type, .bound = (double)(high > -low ? high : -low)});
    name->kind = VALUE_INPUT;
    name->depth = 0; /* Wherever it is declared, a loop would carry a write to it. */
    write_format(&g->text, "input %s %s\n", name->text, type_text(&type).text);
    add_data(g, name, low, high);
    return name;
}

Name *new_source(Generator *g, Type type)
{
    if (one_in(g, 8) && shape_count(&type.shape) > 0) {
        Name *filler = add_name(g, (Name){.type = {type.dtype}, .bound = 2});
        filler->kind = VALUE_CONSTANT;
        write_format(&g->text, "constant %s %s {'data': %d}\n", filler->text,
                     type_text(&filler->type).text,
                     (int)below(g, type.dtype == DTYPE_BOOL ? 2 : 3));
        return write_op(g, (Name){.type = type, .bound = 2}, "expand %s {'shape': %s}", use(filler),
                        shape_text(&type.shape).text);
    }
    if (one_in(g, 2))
        return new_input(g, type, -FIRST_BOUND, FIRST_BOUND);
    Name *name = add_name(g, (Name){.type = type, .bound = TAME_BOUND});
    name->kind = VALUE_VARIABLE;
    write_format(&g->text, "variable %s %s {'location': {'storage': '%s'}}\n", name->text,
                 type_text(&type).text, one_in(g, 6) ? "OffChip" : "OnChip");
    add_data(g, name, -FIRST_BOUND, FIRST_BOUND);
    PUSH(g->arena, &g->graph.variables, name->text);
    return name;
}

Name *any_name(Generator *g)
{
    int count = g->visible.count;
    if (count == 0 || one_in(g, 12))
        return new_source(g, (Type){any_dtype(g), any_shape(g)});
    return g->visible.items[count - 1 - below(g, one_in(g, 3) || count < 2 ? count : 2)];
}

Name *any_exact(Generator *g)
{
    Name *x = any_name(g);
    while (x->error > 0)
        x = any_name(g);
    return x;
}

Name *exact_of_type(Generator *g, Type type)
{
    int64_t start = below(g, g->visible.count);
    for (int i = 0; i < g->visible.count; i++) {
        Name *x = g->visible.items[(start + i) % g->visible.count];
        if (type_equal(&x->type, &type) && x->error == 0 && !one_in(g, 3))
            return x;
    }
    return new_source(g, type);
}

Name *partner_of(Generator *g, const Name *x)
{
    Type type = x->type;
    if (one_in(g, 2))
        return exact_of_type(g, type);
    int dropped = (int)below(g, type.shape.rank + 1);
    type.shape = shape_from(x->type.shape.dims + dropped, type.shape.rank - dropped);
    for (int axis = 0; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = one_in(g, 3) ? 1 : type.shape.dims[axis];
    return exact_of_type(g, type);
}

Name *tame(Generator *g, Name *x)
{
    if (x->bound <= TAME_BOUND || !is_float(x))
        return x;
    Name tamed = *x;
    tamed.bound = 9;
    if (one_in(g, 2))
        return write_op(g, tamed, "fmod %s 7", use(x));
    return write_op(g, tamed, "clip %s {'min': -9, 'max': 9}", use(x));
}

Name joined(const Name *x, const Name *y, double bound)
{
    return (Name){.type = x->type,
                  .bound = bound,
                  .error = x->error + y->error,
                  .has_loose_zeros = x->has_loose_zeros || y->has_loose_zeros};
}
