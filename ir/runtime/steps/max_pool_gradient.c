/* STEP_MAX_POOL_GRADIENT. Windows overlap, so the workers divide the images, and where those are
 * too few, the channels. */
#include "ir/runtime/window/conv.h"

enum {
    CHANNEL_GRANULE = 16
};

static void work(void *context, Worker worker)
{
    Sweep sweep = *(const Sweep *)context;
    sweep.worker = worker;
    const Conv *conv = sweep.conv;
    const Convolution *c = &conv->shape;
    Range images = conv_unit_share(&sweep, c->batch);
    Range channels = worker_share(conv_pixel_part(&sweep), c->channels, CHANNEL_GRANULE);
    int64_t inputs = c->in[0] * c->in[1] * c->in[2];
    int64_t outputs = conv->pixels / c->batch;
    Matrix dx = {sweep.w, c->channels * conv->size, conv->size};
    for (int64_t image = images.start; image < images.end && channels.start < channels.end;
         image++) {
        Range pixels = {image * outputs, (image + 1) * outputs};
        conv_clear(conv, matrix_at(dx, image * inputs, channels.start), inputs,
                   range_length(channels));
        windows_visit(&sweep, conv->kernels->windows[conv->lane].max_pool_gradient, pixels,
                      channels, conv_output_rows(&sweep, pixels.start, channels.start), true);
    }
}

static Status run(const Step *step, const void *prepared, const Frame *frame)
{
    Sweep sweep = {prepared};
    sweep.x = operand_data(frame, &step->reads.items[0]);
    sweep.y = operand_data(frame, &step->reads.items[1]);
    sweep.w = operand_data(frame, &step->writes.items[0]);
    run_workers(frame, sweep.conv->workers, work, &sweep);
    return STATUS_OK;
}

static const void *prepare(Loader *loader, const Step *step)
{
    Conv *conv = NEW(loader->arena, Conv);
    *conv = conv_describe(loader, step, step->writes.items[0].dtype);
    conv_divide_units(conv, conv->shape.batch);
    conv_claim_taps(conv);
    loader_reserve_scratch(loader, conv->scratch_bytes);
    return conv;
}

const Runner max_pool_gradient_runner = {prepare, run};
