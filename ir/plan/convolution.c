#include "ir/plan/convolution.h"

#include <assert.h>
#include <string.h>

enum {
    BLOCK_BYTES = 512 << 10, /* About half of an L2 cache. */
    PARAM_COUNT = sizeof(Convolution) / sizeof(int64_t),

    /* With fewer of either, the transforms cost more than the products save. */
    FEWEST_WINOGRAD_CHANNELS = 16,
    FEWEST_WINOGRAD_TILES = 16,
    FEWEST_PIXELS_A_TILE = 7,
};

static bool is_plain(WindowAxis axis, int64_t size)
{
    return axis.size == size && axis.stride == 1 && axis.dilation == 1;
}

static bool suits_winograd(const Convolution *c)
{
    bool is_flat = c->axes[0].size == 1 && c->in[0] == 1 && c->out[0] == 1 && !c->axes[0].before;
    return is_flat && is_plain(c->axes[1], 3) && is_plain(c->axes[2], 3) && c->groups == 1 &&
           c->channels >= FEWEST_WINOGRAD_CHANNELS && c->features >= FEWEST_WINOGRAD_CHANNELS &&
           winograd_tiles(c) >= FEWEST_WINOGRAD_TILES &&
           convolution_pixels(c) >= FEWEST_PIXELS_A_TILE * winograd_tiles(c);
}

void convolution_choose_method(Convolution *c, StepKind kind, DType dtype, double proportion)
{
    /* Its weights take four times the room, so a cap on the workspace rules Winograd out. */
    bool may_transform =
        kind != STEP_CONV_INPUT_GRADIENT && dtype == DTYPE_FLOAT32 && proportion == 1;
    if (c->groups == c->channels && c->groups == c->features)
        c->method = CONV_CHANNELWISE;
    else
        c->method = may_transform && suits_winograd(c) ? CONV_WINOGRAD : CONV_PATCHES;
    c->block_bytes = (int64_t)(proportion * BLOCK_BYTES);
}

int64_t convolution_workspace(const Convolution *c, StepKind kind, DType dtype)
{
    if (kind == STEP_MAX_POOL || kind == STEP_MAX_POOL_GRADIENT)
        return 0;
    int64_t weights = convolution_depth(c) * c->features * dtype_size(dtype);
    if (c->method == CONV_CHANNELWISE)
        return weights;
    if (kind == STEP_CONV && c->method == CONV_WINOGRAD)
        weights += weights / convolution_taps(c) * WINOGRAD_POINTS;
    double patches = (double)convolution_pixels(c) * (double)convolution_depth(c);
    double blocks = patches * dtype_size(dtype);
    return weights + (blocks < (double)c->block_bytes ? (int64_t)blocks : c->block_bytes);
}

void step_set_convolution(Arena *arena, Step *step, const Convolution *c)
{
    step->params.items = arena_copy(arena, c, sizeof *c);
    step->params.count = step->params.capacity = PARAM_COUNT;
}

Convolution step_convolution(const Step *step)
{
    assert(step->params.count == PARAM_COUNT);
    Convolution c;
    memcpy(&c, step->params.items, sizeof c);
    return c;
}
