/* A tensor as one line for people to read: `float32[2,2] [[1.0, 2.5], [NaN, 4.0]]`. */
#ifndef GRAPHKILN_IR_FORMATS_TENSOR_TEXT_H
#define GRAPHKILN_IR_FORMATS_TENSOR_TEXT_H

#include "ir/formats/writer.h"

/* Of more than a thousand elements it shows three at each end of each axis. */
void write_tensor_text(Writer *writer, const Tensor *tensor);

#endif
