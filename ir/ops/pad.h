/* Padding. `before` and `after` have an entry for each axis; a negative one crops. */
#ifndef GRAPHKILN_IR_OPS_PAD_H
#define GRAPHKILN_IR_OPS_PAD_H

#include "ir/core/builder.h"

typedef enum PadMode {
    PAD_EDGE,    /* Repeats the outermost element. */
    PAD_REFLECT, /* Mirrors about it, by less than the axis's length. */
    PAD_WRAP,    /* Carries on from the other end, by at most the axis's length. */
} PadMode;

/* `fill` is a scalar of the dtype of `x`. */
Value *ir_pad_constant(Builder *b, Value *x, const int64_t *before, const int64_t *after,
                       Value *fill);
Value *ir_pad(Builder *b, Value *x, const int64_t *before, const int64_t *after, PadMode mode);

#endif
