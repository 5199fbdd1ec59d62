/* A window that slides over the spatial axes of a channels-last tensor, [N, spatial..., C].
 *
 * Along each axis, tap k of the window for output position o lies on the input position
 *     o * stride + k * dilation - before
 * which is padding if it is outside the input. */
#ifndef GRAPHKILN_IR_CORE_WINDOW_H
#define GRAPHKILN_IR_CORE_WINDOW_H

#include "ir/core/shape.h"

enum {
    MAX_WINDOW_RANK = 3
};

typedef struct WindowAxis {
    int64_t size; /* In taps. */
    int64_t stride;
    int64_t dilation;
    int64_t before; /* Padding, never negative. */
    int64_t after;
} WindowAxis;

typedef struct Window {
    int rank;
    WindowAxis axes[MAX_WINDOW_RANK];
} Window;

/* From the first tap to the last, both included. */
static inline int64_t window_span(WindowAxis axis)
{
    return (axis.size - 1) * axis.dilation + 1;
}

/* How many windows fit along a padded input of this length. */
static inline int64_t window_count(WindowAxis axis, int64_t length)
{
    int64_t slack = length + axis.before + axis.after - window_span(axis);
    return slack < 0 ? 0 : slack / axis.stride + 1;
}

static inline int64_t window_taps(const Window *window)
{
    int64_t taps = 1;
    for (int i = 0; i < window->rank; i++)
        taps *= window->axes[i].size;
    return taps;
}

#endif
