/* Communication between replicas. With one replica in a group it builds nothing. It may bail. */
#ifndef GRAPHKILN_IR_OPS_COLLECTIVES_H
#define GRAPHKILN_IR_OPS_COLLECTIVES_H

#include "ir/core/builder.h"

/* `group` is resolved. */
Value *ir_all_reduce(Builder *b, Value *x, ScatterMode reduction, Grouping group);

#endif
