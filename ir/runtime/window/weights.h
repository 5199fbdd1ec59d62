/* Weights, packed as the kernels read them. Those that no step assigns are packed once and kept,
 * and the others are packed anew in each step. */
#ifndef GRAPHKILN_IR_RUNTIME_WINDOW_WEIGHTS_H
#define GRAPHKILN_IR_RUNTIME_WINDOW_WEIGHTS_H

#include "ir/runtime/window/conv.h"

typedef struct Weights Weights;

/* Packs a worker's share of `from` into `sweep->w`. */
typedef void (*Packer)(const Sweep *sweep, const Operand *from, const Frame *frame);

Weights *weights_new(Loader *loader, const Operand *operand, Packer pack, int64_t packed_bytes);

/* Packs them first, if need be. */
char *weights_packed(Weights *weights, const Conv *conv, const Frame *frame);

/* For a step that packs them itself, and gave no Packer. */
char *weights_address(const Weights *weights, const Frame *frame);
bool weights_are_fresh(const Weights *weights, const Frame *frame);
void weights_mark_fresh(Weights *weights, const Frame *frame);

/* Of the operand [taps, C/G, M]: one tap's matrix. */
Matrix weights_of_tap(const Frame *frame, const Operand *operand, int64_t tap);

/* As [taps, joined pixels, C], for a depthwise convolution. */
void weights_pack_depthwise(const Sweep *sweep, const Operand *from, const Frame *frame);

/* Each group's matrix, of `depth` by `columns`, is cut into panels with rows of whole vectors. */
typedef struct Packing {
    int64_t depth;
    int64_t columns;
} Packing;

int64_t packing_bytes(const Conv *conv, Packing packing);
Matrix packed_panel(const Conv *conv, Packing packing, char *packed, int64_t group, int64_t column);

#endif
