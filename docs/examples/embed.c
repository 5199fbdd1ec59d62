/* Fits y = 2x + 1 by gradient descent, inside this process.
 *
 *     cc embed.c $(pkg-config --cflags --libs graphkiln) -o embed && ./embed */
#include <stdio.h>
#include <stdlib.h>

#include <graphkiln.h>

#define JSON(...) #__VA_ARGS__

// clang-format off
static const char MODEL[] = JSON({
    "inputs": [{"name": "x", "dtype": "float32", "shape": [4]},
               {"name": "y", "dtype": "float32", "shape": [4]}],
    "variables": [{"name": "slope", "dtype": "float32", "data": 0},
                  {"name": "offset", "dtype": "float32", "data": 0}],
    "ops": [{"op": "mul", "inputs": ["x", "slope"], "outputs": ["scaled"]},
            {"op": "add", "inputs": ["scaled", "offset"], "outputs": ["guess"]}]
});

static const char TRAINING[] = JSON({
    "ops": [{"op": "sub", "inputs": ["guess", "y"], "outputs": ["miss"]},
            {"op": "mul", "inputs": ["miss", "miss"], "outputs": ["squares"]},
            {"op": "mean", "inputs": ["squares"], "outputs": ["loss"]},
            {"op": "minimize", "inputs": ["loss"], "attrs": {"optimizer": "sgd", "lr": 0.1}}],
    "outputs": ["loss"]
});
// clang-format on

static GraphkilnError error;

static void require(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "%s: %s\n", error.code, error.detail);
        exit(EXIT_FAILURE);
    }
}

static void announce(void *context, const char *op, const char *output)
{
    fprintf(context, "added %s -> %s\n", op, output ? output : "nothing");
}

static GraphkilnModel *build(void)
{
    GraphkilnGraph *graph = graphkiln_graph_new(&error);
    require(graph);
    graphkiln_graph_set_hook(graph, announce, stdout);
    require(graphkiln_graph_append(graph, MODEL, &error));
    require(graphkiln_graph_append(graph, TRAINING, &error));
    GraphkilnModel *model = graphkiln_compile(graph, 1, &error);
    graphkiln_graph_free(graph);
    require(model);
    return model;
}

int main(void)
{
    const int64_t shape[] = {4};
    const float x[] = {0, 1, 2, 3};
    const float y[] = {1, 3, 5, 7};
    const GraphkilnTensor inputs[] = {{"x", "float32", 1, shape, x}, {"y", "float32", 1, shape, y}};

    GraphkilnModel *model = build();
    while (graphkiln_step(model) < 300)
        require(graphkiln_run(model, inputs, 2, &error));

    GraphkilnTensor loss, slope, offset;
    require(graphkiln_output(model, "loss", &loss, &error));
    require(graphkiln_variable(model, "slope", &slope, &error));
    require(graphkiln_variable(model, "offset", &offset, &error));
    printf("y = %.2fx + %.2f, with a loss of %.4f\n", *(const float *)slope.data,
           *(const float *)offset.data, *(const float *)loss.data);
    graphkiln_close(model);
    return EXIT_SUCCESS;
}
