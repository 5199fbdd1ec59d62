#include "ir/ops/spatial/geometry.h"

#include <inttypes.h>

#include "ir/ops/rules.h"

/* The product of two such entries, plus a few more, cannot overflow. */
static const int64_t LARGEST_ENTRY = INT32_MAX;

int spatial_rank(const Value *x)
{
    int rank = rank_of(x) - 2;
    if (rank < 1 || rank > MAX_WINDOW_RANK)
        refuse_shape(x, "it must be [N, C] and then one to three spatial axes");
    return rank;
}

Shape window_list(Shape list, const char *name, int count, int64_t least)
{
    if (list.rank != 0 && list.rank != count)
        bail(STATUS_SHAPE_MISMATCH, "the %s is %s, but must have %d %s", name,
             shape_text(&list).text, count, count == 1 ? "entry" : "entries");
    for (int i = 0; i < list.rank; i++) {
        if (list.dims[i] < least || list.dims[i] > LARGEST_ENTRY)
            bail(STATUS_INVALID,
                 "the %s is %s, but each entry must be within [%" PRId64 ", %" PRId64 "]", name,
                 shape_text(&list).text, least, LARGEST_ENTRY);
    }
    while (list.rank < count)
        shape_append(&list, least);
    return list;
}

Window window_as_listed(const Value *x, const WindowSpec *spec)
{
    Window window = {spatial_rank(x)};
    Shape size = window_list(spec->size, "kernel size", window.rank, 1);
    Shape stride = window_list(spec->stride, "stride", window.rank, 1);
    Shape dilation = window_list(spec->dilation, "dilation", window.rank, 1);
    Shape given = spec->auto_pad == AUTO_PAD_NOT_SET ? spec->padding : SCALAR_SHAPE;
    Shape padding = window_list(given, "padding", 2 * window.rank, 0);
    type_require_valid(&(Type){DTYPE_BOOL, size});
    for (int i = 0; i < window.rank; i++)
        window.axes[i] = (WindowAxis){size.dims[i], stride.dims[i], dilation.dims[i],
                                      padding.dims[i], padding.dims[window.rank + i]};
    return window;
}

void split_padding(WindowAxis *axis, int64_t total, AutoPad auto_pad)
{
    int64_t lesser_half = total >= 0 ? total / 2 : (total - 1) / 2;
    axis->before = auto_pad == AUTO_PAD_SAME_UPPER ? lesser_half : total - lesser_half;
    axis->after = total - axis->before;
}

Window window_over(const Value *x, const WindowSpec *spec)
{
    Window window = window_as_listed(x, spec);
    for (int i = 0; i < window.rank; i++) {
        WindowAxis *axis = &window.axes[i];
        int64_t length = dim_of(x, 2 + i);
        if (spec->auto_pad == AUTO_PAD_SAME_UPPER || spec->auto_pad == AUTO_PAD_SAME_LOWER) {
            int64_t last_start = (length - 1) / axis->stride * axis->stride;
            int64_t missing = last_start + window_span(*axis) - length;
            split_padding(axis, missing > 0 ? missing : 0, spec->auto_pad);
        }
        int64_t overhang = spec->ceil_mode ? axis->stride - 1 : 0;
        if (window_count(*axis, length + overhang) == 0 || (length == 0 && overhang > 0))
            refuse_shape(x, "a window that spans %" PRId64 " does not fit axis %d with its padding",
                         window_span(*axis), 2 + i);
    }
    return window;
}

Value *ir_channels_last(Builder *b, Value *x)
{
    int64_t order[SHAPE_CAPACITY] = {0};
    for (int axis = 1; axis < rank_of(x); axis++)
        order[axis] = axis == rank_of(x) - 1 ? 1 : axis + 1;
    return ir_transpose(b, x, order);
}

Value *ir_channels_first(Builder *b, Value *x)
{
    int64_t order[SHAPE_CAPACITY] = {0};
    for (int axis = 1; axis < rank_of(x); axis++)
        order[axis] = axis == 1 ? rank_of(x) - 1 : axis - 1;
    return ir_transpose(b, x, order);
}
