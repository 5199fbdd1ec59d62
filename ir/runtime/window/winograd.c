#include "ir/runtime/window/winograd.h"

#include <string.h>

enum {
    KERNEL_SIDE = 3,
    ALL_PRESENT = (1 << WINOGRAD_INPUTS) - 1,
    BLOCK_TILES = 4 * GEMM_ROWS, /* Enough to repay the fetching of the weights. */
    SUMMED_TILES = 32,
    MOST_SUMMED_CHANNELS = 8 * GEMM_ROWS,
    FALLBACK_SHARE = 16, /* Of the blocks' budget. */
};

typedef struct Tile {
    int64_t image;
    int64_t y; /* Of its first output. */
    int64_t x;
} Tile;

static Tile tile_at(const Convolution *c, int64_t index)
{
    int64_t across = winograd_tiles_along(c, 2);
    int64_t down = winograd_tiles_along(c, 1);
    return (Tile){index / across / down, index / across % down * WINOGRAD_OUTPUTS,
                  index % across * WINOGRAD_OUTPUTS};
}

static Tile next_tile(const Convolution *c, Tile tile)
{
    if (tile.x + WINOGRAD_OUTPUTS < c->out[2])
        return (Tile){tile.image, tile.y, tile.x + WINOGRAD_OUTPUTS};
    if (tile.y + WINOGRAD_OUTPUTS < c->out[1])
        return (Tile){tile.image, tile.y + WINOGRAD_OUTPUTS, 0};
    return (Tile){tile.image + 1, 0, 0};
}

static int64_t first_pixel(const Convolution *c, Tile tile)
{
    return (tile.image * c->out[1] + tile.y) * c->out[2] + tile.x;
}

/* A matrix for each point, of rows by columns. */
typedef struct Points {
    Matrix first;
    ptrdiff_t stride;
} Points;

static Points points_at(const Conv *conv, char *data, int64_t rows, int64_t columns)
{
    Matrix first = conv_padded_rows(conv, data, columns);
    return (Points){first, odd_cache_lines(rows * first.row_stride)};
}

static size_t claim_points(Conv *conv, int64_t rows, int64_t columns)
{
    int64_t stride = points_at(conv, NULL, rows, columns).stride;
    return scratch_claim(&conv->scratch_bytes, WINOGRAD_POINTS * stride);
}

static Matrix point_matrix(Points points, int point)
{
    points.first.data += point * points.stride;
    return points.first;
}

/* One row of every point, as a grid. */
static Matrix point_grid(Points points, int64_t row)
{
    return (Matrix){matrix_at(points.first, row, 0).data, WINOGRAD_INPUTS * points.stride,
                    points.stride};
}

/* A bit for each of the positions from `start` on that is within [0, length). */
static unsigned present(int64_t start, int64_t length)
{
    int64_t skipped = min_int(max_int(-start, 0), WINOGRAD_INPUTS);
    int64_t end = min_int(max_int(length - start, 0), WINOGRAD_INPUTS);
    return ((1U << end) - 1) >> skipped << skipped;
}

/* x or dy, from some first channel. */
typedef struct Images {
    char *data;
    const int64_t *dims;
    int64_t channels;
    int64_t top; /* Padding. */
    int64_t left;
    void (*transform)(const Square *square);
} Images;

static Images inputs_from(const Sweep *sweep, int64_t channel)
{
    const Conv *conv = sweep->conv;
    const Convolution *c = &conv->shape;
    return (Images){sweep->x + channel * conv->size,
                    c->in,
                    c->channels,
                    c->axes[1].before,
                    c->axes[2].before,
                    conv->kernels->winograd.transform_input};
}

static void transform_tiles(const Conv *conv, const Images *images, Range tiles, int64_t channels,
                            Points points)
{
    ptrdiff_t pixel_bytes = images->channels * conv->size;
    Matrix pixels = {images->data, images->dims[2] * pixel_bytes, pixel_bytes};
    Tile tile = tile_at(&conv->shape, tiles.start);
    for (int64_t i = 0; i < range_length(tiles); i++, tile = next_tile(&conv->shape, tile)) {
        int64_t y = tile.y - images->top;
        int64_t x = tile.x - images->left;
        images->transform(&(Square){matrix_at(pixels, tile.image * images->dims[1] + y, x),
                                    point_grid(points, i), channels * conv->size,
                                    present(y, images->dims[1]), present(x, images->dims[2])});
    }
}

static Packing point_packing(const Conv *conv)
{
    return (Packing){WINOGRAD_POINTS * conv->channels, conv->features};
}

static Points weight_points(const Sweep *sweep, int64_t panel)
{
    const Conv *conv = sweep->conv;
    char *packed = sweep->w + packing_bytes(conv, direct_packing(conv));
    Matrix first = packed_panel(conv, point_packing(conv), packed, 0, panel * conv->panel_columns);
    return (Points){first, conv->channels * first.row_stride};
}

int64_t winograd_packed_bytes(const Conv *conv)
{
    return packing_bytes(conv, point_packing(conv));
}

/* One channel's taps, in a matrix with a row for each place in a patch. */
static Matrix tap_grid(const Conv *conv, Matrix weights, int64_t channel)
{
    ptrdiff_t tap_stride = conv->channels * weights.row_stride;
    return (Matrix){matrix_at(weights, channel, 0).data, KERNEL_SIDE * tap_stride, tap_stride};
}

void winograd_pack(const Sweep *sweep, int64_t panel, Range channels)
{
    const Conv *conv = sweep->conv;
    Matrix taps =
        packed_panel(conv, direct_packing(conv), sweep->w, 0, panel * conv->panel_columns);
    Points points = weight_points(sweep, panel);
    for (int64_t channel = channels.start; channel < channels.end; channel++)
        conv->kernels->winograd.transform_weights(
            &(Square){tap_grid(conv, taps, channel), point_grid(points, channel), taps.row_stride,
                      ALL_PRESENT, ALL_PRESENT});
}

void winograd_prepare(Conv *conv)
{
    int64_t share = divide_up(winograd_tiles(&conv->shape), conv->workers / conv->unit_parts);
    conv->block_tiles = round_up(even_parts(share, BLOCK_TILES), GEMM_ROWS);
    conv->input_points = claim_points(conv, conv->block_tiles, conv->channels);
    conv->point_sums = claim_points(conv, conv->block_tiles, conv->block_columns);
    int64_t band_pixels = conv->block_tiles * WINOGRAD_OUTPUTS * WINOGRAD_OUTPUTS;
    conv->output_points =
        scratch_claim(&conv->scratch_bytes, band_pixels * conv->block_columns * conv->size);
    direct_prepare(conv, conv->shape.block_bytes / FALLBACK_SHARE);
}

/* Recovers and hands on `count` tiles that stand side by side, from `row` of the sums on. */
static void finish_band(const Sweep *sweep, Tile tile, int64_t count, Points sums, int64_t row,
                        int64_t panel)
{
    const Conv *conv = sweep->conv;
    const Convolution *c = &conv->shape;
    Range features = panel_features(conv, panel);
    ptrdiff_t pixel_bytes = conv->block_columns * conv->size;
    Matrix band = {sweep->worker.scratch + conv->output_points,
                   count * WINOGRAD_OUTPUTS * pixel_bytes, pixel_bytes};
    bool is_finite = true;
    for (int64_t i = 0; i < count; i++)
        is_finite &= conv->kernels->winograd.recover_output(
            &(Square){point_grid(sums, row + i), matrix_at(band, 0, i * WINOGRAD_OUTPUTS),
                      range_length(features) * conv->size, ALL_PRESENT, ALL_PRESENT});

    int64_t height = min_int(WINOGRAD_OUTPUTS, c->out[1] - tile.y);
    int64_t width = min_int(count * WINOGRAD_OUTPUTS, c->out[2] - tile.x);
    /* Whole lines with nothing between them are one range of pixels. */
    int64_t joined = width == c->out[2] && width == count * WINOGRAD_OUTPUTS ? height : 1;
    for (int64_t line = 0; line < height; line += joined) {
        int64_t first = first_pixel(c, tile) + line * c->out[2];
        Range pixels = {first, first + joined * width};
        if (is_finite)
            conv_finish(sweep, pixels, features, matrix_at(band, line, 0).data);
        else
            direct_convolve(sweep, pixels, (Range){panel, panel + 1});
    }
}

static void convolve_panel(const Sweep *sweep, Range tiles, Points inputs, int64_t panel)
{
    const Conv *conv = sweep->conv;
    Points weights = weight_points(sweep, panel);
    Points sums = points_at(conv, sweep->worker.scratch + conv->point_sums, conv->block_tiles,
                            conv->block_columns);
    Gemm product = {.rows = range_length(tiles), .depth = conv->channels};
    product.columns = range_length(panel_features(conv, panel));
    for (int point = 0; point < WINOGRAD_POINTS; point++) {
        product.a = point_matrix(inputs, point);
        product.b = point_matrix(weights, point);
        product.c = point_matrix(sums, point);
        conv_multiply(conv, &product, product.b.data + weights.stride);
    }

    int64_t across = winograd_tiles_along(&conv->shape, 2);
    for (int64_t index = tiles.start; index < tiles.end;) {
        int64_t count = min_int(across - index % across, tiles.end - index);
        finish_band(sweep, tile_at(&conv->shape, index), count, sums, index - tiles.start, panel);
        index += count;
    }
}

void winograd_convolve(const Sweep *sweep, Worker pixel_part, Range panels)
{
    const Conv *conv = sweep->conv;
    Range share = worker_share(pixel_part, winograd_tiles(&conv->shape), 1);
    Images x = inputs_from(sweep, 0);
    Points inputs = points_at(conv, sweep->worker.scratch + conv->input_points, conv->block_tiles,
                              conv->channels);
    for (int64_t start = share.start; start < share.end; start += conv->block_tiles) {
        Range tiles = next_part(start, conv->block_tiles, share.end);
        transform_tiles(conv, &x, tiles, conv->channels, inputs);
        for (int64_t panel = panels.start; panel < panels.end; panel++)
            convolve_panel(sweep, tiles, inputs, panel);
    }
}

int64_t winograd_prepare_weight_gradient(Conv *conv)
{
    int64_t vector = conv->kernels->vector_bytes / conv->size;
    conv->block_channels = round_up(even_parts(conv->channels, MOST_SUMMED_CHANNELS), vector);
    conv->block_columns = min_int(conv->features, conv->panel_columns);
    conv->block_tiles = SUMMED_TILES;
    conv->input_points = claim_points(conv, conv->block_tiles, conv->block_channels);
    conv->output_points = claim_points(conv, conv->block_tiles, conv->block_columns);
    conv->point_sums = claim_points(conv, conv->block_channels, conv->block_columns);
    direct_prepare_weight_gradient(conv, conv->shape.block_bytes / FALLBACK_SHARE,
                                   conv->block_channels);
    return divide_up(conv->channels, conv->block_channels) * panels_per_group(conv);
}

static void sum_over_tiles(const Sweep *sweep, Range share, Range channels, Range features,
                           Points sums)
{
    const Conv *conv = sweep->conv;
    char *scratch = sweep->worker.scratch;
    Images x = inputs_from(sweep, channels.start);
    Images dy = {conv_output_rows(sweep, 0, features.start).data, conv->shape.out, conv->features,
                 .transform = conv->kernels->winograd.transform_output_gradient};
    Points inputs =
        points_at(conv, scratch + conv->input_points, conv->block_tiles, conv->block_channels);
    Points outputs =
        points_at(conv, scratch + conv->output_points, conv->block_tiles, conv->block_columns);
    Gemm product = {.rows = range_length(channels), .columns = range_length(features)};
    if (product.columns * conv->size % conv->kernels->vector_bytes != 0)
        memset(outputs.first.data, 0, (size_t)(WINOGRAD_POINTS * outputs.stride));

    for (int64_t start = share.start; start < share.end; start += conv->block_tiles) {
        Range tiles = next_part(start, conv->block_tiles, share.end);
        transform_tiles(conv, &x, tiles, product.rows, inputs);
        transform_tiles(conv, &dy, tiles, product.columns, outputs);
        product.depth = range_length(tiles);
        for (int point = 0; point < WINOGRAD_POINTS; point++) {
            product.a =
                (Matrix){point_matrix(inputs, point).data, conv->size, inputs.first.row_stride};
            product.b = point_matrix(outputs, point);
            product.c = point_matrix(sums, point);
            product.earlier = start > share.start ? product.c : (Matrix){0};
            conv_multiply(conv, &product, NULL);
        }
    }
}

/* With this many channels, each one's taps are neighbouring rows of dw. */
static bool recover_weight_gradient(const Sweep *sweep, Range channels, Range features, Points sums)
{
    const Conv *conv = sweep->conv;
    ptrdiff_t row_bytes = conv->features * conv->size;
    bool is_finite = true;
    for (int64_t channel = channels.start; channel < channels.end && is_finite; channel++) {
        Matrix taps = {conv_gradient_rows(sweep, channel, features.start).data,
                       KERNEL_SIDE * row_bytes, row_bytes};
        is_finite = conv->kernels->winograd.recover_weight_gradient(
            &(Square){point_grid(sums, channel - channels.start), taps,
                      range_length(features) * conv->size, ALL_PRESENT, ALL_PRESENT});
    }
    return is_finite;
}

/* Workers share whole rows of tiles, since those are also ranges of pixels. */
void winograd_weight_gradient(const Sweep *sweep, Worker pixel_part, int64_t unit)
{
    const Conv *conv = sweep->conv;
    const Convolution *c = &conv->shape;
    int64_t first_channel = unit / panels_per_group(conv) * conv->block_channels;
    Range channels = next_part(first_channel, conv->block_channels, conv->channels);
    Range features = panel_features(conv, unit % panels_per_group(conv));
    Range tiles = worker_share(pixel_part, winograd_tiles(c), winograd_tiles_along(c, 2));
    Points sums = points_at(conv, sweep->worker.scratch + conv->point_sums, conv->block_channels,
                            conv->block_columns);
    sum_over_tiles(sweep, tiles, channels, features, sums);
    if (tiles.start < tiles.end && recover_weight_gradient(sweep, channels, features, sums))
        return;

    Range pixels = {first_pixel(c, tile_at(c, tiles.start)), first_pixel(c, tile_at(c, tiles.end))};
    for (int64_t start = 0; start < conv->depth; start += conv->channels) {
        Range depth = {start + channels.start, start + channels.end};
        direct_weight_gradient(sweep, 0, pixels, depth, features);
    }
}
