/* The table of each family. Each ends with a NULL name. */
#ifndef GRAPHKILN_IR_OPS_FAMILIES_H
#define GRAPHKILN_IR_OPS_FAMILIES_H

#include "ir/core/op.h"

extern const OpDef unary_ops[];
extern const OpDef binary_ops[];
extern const OpDef elementwise_primitives[];
extern const OpDef contraction_primitives[];
extern const OpDef layout_primitives[];
extern const OpDef indexed_primitives[];

extern const OpDef host_ops[];

#endif
