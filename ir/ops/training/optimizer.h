/* What the two halves of `minimize` agree on: minimize.c declares its state, and optimizer.c
 * updates it. The op writes its weights, and then that state. */
#ifndef GRAPHKILN_IR_OPS_TRAINING_OPTIMIZER_H
#define GRAPHKILN_IR_OPS_TRAINING_OPTIMIZER_H

#include "ir/core/builder.h"

/* In the order of the choices of "optimizer". */
typedef enum Optimizer {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_LAMB,
} Optimizer;

/* The tensors that may be kept for each weight. */
typedef enum StateKind {
    STATE_MOMENTUM,
    STATE_MEAN,
    STATE_MEAN_SQUARE,
    STATE_ACCUMULATOR,
    STATE_KIND_COUNT
} StateKind;

/* The state ends the op's inputs: the count of steps, and then each weight's kinds in turn. */
typedef struct StateLayout {
    bool counts_steps;
    bool keeps[STATE_KIND_COUNT];
} StateLayout;

StateLayout optimizer_state_layout(const Node *node);

/* The decomposition of `minimize`. */
void optimizer_step(Builder *b, const Node *node, Values *results);

#endif
