#include "tests/support/plain.h"

#include <math.h>
#include <stdlib.h>

#include "ir/core/element.h"

double plain_add(double x, double y)
{
    return x + y;
}

double plain_subtract(double x, double y)
{
    return x - y;
}

double plain_multiply(double x, double y)
{
    return x * y;
}

double plain_maximum(double x, double y)
{
    return isnan(x) || x > y || (x == y && signbit(y)) ? x : y;
}

double plain_minimum(double x, double y)
{
    return -plain_maximum(-x, -y);
}

Plain plain_zeros(Arena *arena, Shape shape)
{
    return (Plain){shape, NEW_ARRAY(arena, double, shape_count(&shape))};
}

Plain plain_scalar(Arena *arena, double number)
{
    return (Plain){.at = arena_copy(arena, &number, sizeof number)};
}

Plain plain_draw(Arena *arena, Shape shape, unsigned seed)
{
    Plain drawn = plain_zeros(arena, shape);
    for (int64_t i = 0, count = shape_count(&shape); i < count; i++)
        drawn.at[i] = rand_r(&seed) % 5 - 2;
    return drawn;
}

Tensor plain_to_tensor(Arena *arena, Plain x, DType dtype)
{
    Type type = {dtype, x.shape};
    char *bytes = arena_alloc(arena, (size_t)type_bytes(&type));
    for (int64_t i = 0, count = shape_count(&x.shape); i < count; i++)
        element_from_double(dtype, x.at[i], bytes + i * dtype_size(dtype));
    return (Tensor){type, bytes};
}

/* Which element of `part` lands at `index` when it is broadcast to `whole`. */
static int64_t broadcast_source(const Shape *part, const Shape *whole, int64_t index)
{
    int64_t source = 0;
    int64_t stride = 1;
    for (int back = 1; back <= part->rank; back++) {
        int64_t own = part->dims[part->rank - back];
        int64_t length = whole->dims[whole->rank - back];
        source += own == 1 ? 0 : index % length * stride;
        stride *= own;
        index /= length;
    }
    return source;
}

Plain plain_map(Arena *arena, PlainFunction function, Plain x, Plain y)
{
    Plain result = plain_zeros(arena, x.shape);
    for (int64_t i = 0, count = shape_count(&x.shape); i < count; i++)
        result.at[i] = function(x.at[i], y.at[broadcast_source(&y.shape, &x.shape, i)]);
    return result;
}

Plain plain_reduce(Arena *arena, PlainFunction function, Plain x, int axis)
{
    axis += axis < 0 ? x.shape.rank : 0;
    int64_t length = x.shape.dims[axis];
    int64_t inner = shape_count_between(&x.shape, axis + 1, x.shape.rank);
    Shape shape = x.shape;
    shape.dims[axis] = 1;
    Plain result = plain_zeros(arena, shape);
    for (int64_t i = 0, count = shape_count(&shape); i < count; i++) {
        const double *terms = x.at + i / inner * length * inner + i % inner;
        result.at[i] = terms[0];
        for (int64_t k = 1; k < length; k++)
            result.at[i] = function(result.at[i], terms[k * inner]);
    }
    return result;
}

static int64_t rows_of(Plain x)
{
    return x.shape.dims[x.shape.rank - 2];
}

static int64_t columns_of(Plain x)
{
    return x.shape.dims[x.shape.rank - 1];
}

Plain plain_permute(Arena *arena, Plain x, const int64_t *permutation)
{
    Shape shape = {0};
    for (int axis = 0; axis < x.shape.rank; axis++)
        shape_append(&shape, x.shape.dims[permutation[axis]]);
    Plain y = plain_zeros(arena, shape);
    for (int64_t at = 0; at < shape_count(&shape); at++) {
        int64_t source = 0;
        for (int axis = 0; axis < shape.rank; axis++) {
            int64_t index =
                at / shape_count_between(&shape, axis + 1, shape.rank) % shape.dims[axis];
            source += index * shape_count_between(&x.shape, (int)permutation[axis] + 1, shape.rank);
        }
        y.at[at] = x.at[source];
    }
    return y;
}

Plain plain_transpose(Arena *arena, Plain x)
{
    int64_t rows = rows_of(x);
    int64_t columns = columns_of(x);
    Plain result = plain_zeros(arena, x.shape);
    result.shape.dims[x.shape.rank - 2] = columns;
    result.shape.dims[x.shape.rank - 1] = rows;
    for (int64_t i = 0, count = shape_count(&x.shape); i < count; i++) {
        int64_t place = i % (rows * columns);
        result.at[i - place + place % columns * rows + place / columns] = x.at[i];
    }
    return result;
}

Plain plain_matmul(Arena *arena, Plain a, Plain b)
{
    int64_t depth = rows_of(b);
    int64_t columns = columns_of(b);
    Shape shape = a.shape;
    shape.dims[shape.rank - 1] = columns;
    Plain product = plain_zeros(arena, shape);
    for (int64_t row = 0; row < shape_count(&shape) / columns; row++) {
        const double *factor = b.at + row / rows_of(a) * depth * columns % shape_count(&b.shape);
        for (int64_t k = 0; k < depth; k++) {
            for (int64_t n = 0; n < columns; n++)
                product.at[row * columns + n] += a.at[row * depth + k] * factor[k * columns + n];
        }
    }
    return product;
}

int64_t plain_pixel_under(const Window *window, const int64_t *sizes, int64_t pixel, int64_t tap)
{
    int64_t input = 0;
    int64_t step = 1;
    for (int i = window->rank - 1; i >= 0; i--) {
        WindowAxis axis = window->axes[i];
        int64_t count = window_count(axis, sizes[i]);
        int64_t at = pixel % count * axis.stride + tap % axis.size * axis.dilation - axis.before;
        if (at < 0 || at >= sizes[i])
            return -1;
        input += at * step;
        step *= sizes[i];
        pixel /= count;
        tap /= axis.size;
    }
    return pixel * step + input;
}

Plain plain_convolve(Arena *arena, Plain x, Plain kernel, const Window *window)
{
    Shape shape = x.shape;
    for (int i = 0; i < window->rank; i++)
        shape.dims[i + 1] = window_count(window->axes[i], shape.dims[i + 1]);
    int64_t features = shape.dims[shape.rank - 1] = kernel.shape.dims[0];
    int64_t channels = x.shape.dims[shape.rank - 1];
    int64_t depth = kernel.shape.dims[1];
    int64_t taps = window_taps(window);
    Plain y = plain_zeros(arena, shape);
    for (int64_t i = 0; i < shape_count(&shape) / features * taps; i++) {
        int64_t input = plain_pixel_under(window, x.shape.dims + 1, i / taps, i % taps);
        for (int64_t feature = 0; input >= 0 && feature < features; feature++) {
            int64_t group = feature * (channels / depth) / features;
            for (int64_t c = 0; c < depth; c++)
                y.at[i / taps * features + feature] +=
                    x.at[input * channels + group * depth + c] *
                    kernel.at[(feature * depth + c) * taps + i % taps];
        }
    }
    return y;
}

Plain plain_relu(Arena *arena, Plain x)
{
    return plain_map(arena, plain_maximum, x, plain_scalar(arena, 0));
}

static double exp_of_difference(double x, double y)
{
    return exp(x - y);
}

static double quotient(double x, double y)
{
    return x / y;
}

Plain plain_softmax(Arena *arena, Plain x)
{
    Plain powers =
        plain_map(arena, exp_of_difference, x, plain_reduce(arena, plain_maximum, x, -1));
    return plain_map(arena, quotient, powers, plain_reduce(arena, plain_add, powers, -1));
}
