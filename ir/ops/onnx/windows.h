/* The attributes that ONNX's convolutions and pools share. */
#ifndef GRAPHKILN_IR_OPS_ONNX_WINDOWS_H
#define GRAPHKILN_IR_OPS_ONNX_WINDOWS_H

#include "ir/ops/spatial.h"

/* The choices are in the order of AutoPad. */
#define ONNX_WINDOW_ATTRS(kernel_flags)                                                          \
    {"kernel_shape", ATTR_INTS, kernel_flags}, {"strides", ATTR_INTS}, {"dilations", ATTR_INTS}, \
        {"pads", ATTR_INTS},                                                                     \
        CHOICE_ATTR("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")

#define ONNX_CONV_ATTRS ONNX_WINDOW_ATTRS(0), INT_ATTR("group", 1)

ConvSpec onnx_conv_spec(const Node *node);

#endif
