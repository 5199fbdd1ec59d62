/* The sum of the gradients that have reached a value. Every function here may bail.
 *
 * The gradient of a slice or a take is zero but for a part. Only that part is ever added, so that
 * reading a tensor piece by piece stays linear. */
#ifndef GRAPHKILN_IR_OPS_TRAINING_GRADIENT_SUM_H
#define GRAPHKILN_IR_OPS_TRAINING_GRADIENT_SUM_H

#include "ir/core/builder.h"

/* The gradient of a slice along one axis. */
typedef struct Band {
    int64_t start;
    Value *gradient;
} Band;

/* All zeros is the empty sum. It holds a total, or bands that are yet to be joined into one. */
typedef struct GradientSum {
    Value *total;
    VEC(Band) bands;
    const Value *sliced; /* What the bands are slices of: the value, or a reshape of it. */
    int axis;
    int64_t start; /* Of the stretch that holds all the bands. */
    int64_t end;
} GradientSum;

/* In the shape of `value`, or NULL for the empty sum. */
Value *gradient_total(Builder *b, GradientSum *sum, const Value *value);

void gradient_add(Builder *b, GradientSum *sum, const Value *value, Value *gradient);

/* For the gradient `dy` of a slice or a take, which reads `value` or a reshape of it. Returns false
 * if that has to be spread over zeros and given to gradient_add(). */
bool gradient_add_part(Builder *b, GradientSum *sum, const Value *value, const Node *reader,
                       Value *dy);

#endif
