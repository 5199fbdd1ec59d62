/* Building blocks for convolution, pooling and resampling. Tensors are channels-first,
 * [N, C, spatial...] with one to three spatial axes, and every attribute means what it does in
 * ONNX. Each function checks what it is given, and keeps the dtype unless noted. */
#ifndef GRAPHKILN_IR_OPS_SPATIAL_H
#define GRAPHKILN_IR_OPS_SPATIAL_H

#include "ir/core/builder.h"

typedef enum AutoPad {
    AUTO_PAD_NOT_SET,
    AUTO_PAD_SAME_UPPER,
    AUTO_PAD_SAME_LOWER,
    AUTO_PAD_VALID,
} AutoPad;

/* Lists with an entry for each spatial axis. An empty one stands for ones, or for no padding. */
typedef struct WindowSpec {
    Shape size; /* Of a convolution: empty, or what its weight has. */
    Shape stride;
    Shape dilation;
    Shape padding; /* All begins, then all ends. It counts only with AUTO_PAD_NOT_SET. */
    AutoPad auto_pad;
    bool ceil_mode; /* Of pooling. */
} WindowSpec;

typedef struct ConvSpec {
    WindowSpec window;
    int64_t groups;
    Shape output_padding;     /* These two are for ir_conv_transpose(), and may be empty. */
    Shape output_shape;       /* Spatial axes, or all axes. It overrides the padding. */
    double memory_proportion; /* 0 stands for 1. */
} ConvSpec;

/* The weight is [M, C / groups, size...]. For integers and floats of 16 bits or more. */
Value *ir_conv(Builder *b, Value *x, Value *weight, const ConvSpec *spec);

/* Its adjoint. The weight is [C, M / groups, size...]. */
Value *ir_conv_transpose(Builder *b, Value *x, Value *weight, const ConvSpec *spec);

/* For any real dtype. Padding never wins a maximum, and adds nothing to a sum. */
Value *ir_max_pool(Builder *b, Value *x, const WindowSpec *spec);
Value *ir_sum_pool(Builder *b, Value *x, const WindowSpec *spec);
Value *ir_average_pool(Builder *b, Value *x, const WindowSpec *spec, bool counts_padding);

/* int64: where in the flattened `x` the first maximum of each window is. `is_column_major`
 * reverses the order of the spatial axes in that count. */
Value *ir_max_pool_indices(Builder *b, Value *x, const WindowSpec *spec, bool is_column_major);

typedef enum ResizeMode {
    RESIZE_NEAREST,
    RESIZE_LINEAR,
    RESIZE_CUBIC,
} ResizeMode;

typedef enum NearestMode {
    NEAREST_ROUND_PREFER_FLOOR,
    NEAREST_ROUND_PREFER_CEIL,
    NEAREST_FLOOR,
    NEAREST_CEIL,
} NearestMode;

typedef enum CoordinateMode {
    COORDINATES_HALF_PIXEL,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_TF_CROP_AND_RESIZE,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_TF_HALF_PIXEL_FOR_NN,
} CoordinateMode;

typedef struct ResizeAxis {
    int64_t size; /* Of the result. */
    double scale; /* Where only a size was given: size / the input's size. */
    double start; /* The region that COORDINATES_TF_CROP_AND_RESIZE takes: 0 and 1 for all. */
    double end;
} ResizeAxis;

typedef struct ResizeSpec {
    ResizeAxis axes[SHAPE_CAPACITY]; /* One for every axis. */
    ResizeMode mode;
    NearestMode nearest;
    CoordinateMode coordinates;
    double cubic_coefficient; /* Usually -0.75. */
    bool excludes_outside;
    bool antialiases;
    double extrapolation; /* For COORDINATES_TF_CROP_AND_RESIZE. */
} ResizeSpec;

/* For a tensor of any rank. Integers are interpolated in float64, and rounded. */
Value *ir_resize(Builder *b, Value *x, const ResizeSpec *spec);

typedef struct RoiAlignSpec {
    int64_t height;
    int64_t width;
    double spatial_scale;
    int64_t sampling_ratio; /* 0: as many samples as a bin has pixels. Only for the mean. */
    bool is_half_pixel;     /* Otherwise no region is smaller than one pixel. */
    bool takes_maximum;
} RoiAlignSpec;

/* Floats [N,C,H,W], regions [R,4] as x1, y1, x2, y2 and integers [R] give [R,C,height,width]. */
Value *ir_roi_align(Builder *b, Value *x, Value *regions, Value *batch_indices,
                    const RoiAlignSpec *spec);

#endif
