/* What the scaled float8 ops share. */
#ifndef GRAPHKILN_IR_OPS_CAST_H
#define GRAPHKILN_IR_OPS_CAST_H

#include "ir/core/builder.h"

#define LOG2_SCALE_SLOT                                      \
    {                                                        \
        "log2_scale", DTYPES_OF(DTYPE_INT32), SLOT_OWN_DTYPE \
    }

/* x * 2^log2_scale in float32, where the product is exact. Bails unless the scale is a scalar;
 * one outside [-32, 31] fails the run. */
Value *ir_pow2scale(Builder *b, Value *x, Value *log2_scale);

#endif
