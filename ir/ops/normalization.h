#ifndef GRAPHKILN_IR_OPS_NORMALIZATION_H
#define GRAPHKILN_IR_OPS_NORMALIZATION_H

#include "ir/core/builder.h"

/* (x - mean) / sqrt(variance + eps) over `axes`, with the biased variance. Widen `x` first. */
Value *ir_standardize(Builder *b, Value *x, AxisSet axes, double eps);

/* A vector with an entry for each channel of `x`, widened and shaped to broadcast along axis 1. */
Value *ir_per_channel(Builder *b, Value *vector, const Value *x);

#endif
