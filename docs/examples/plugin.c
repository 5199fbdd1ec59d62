/* A plugin with one function, for {"op": "call_cpu_op", "attrs": {"id": "sort", ...}}.
 *
 *     cc -shared -fPIC $(pkg-config --cflags graphkiln) plugin.c -o sort.so
 *     graphkiln serve --plugin sort.so */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <graphkiln_plugin.h>

/* NaN goes last. */
static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    if (isnan(a) || isnan(b))
        return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

static bool is_float32(const GraphkilnArray *array)
{
    return strcmp(array->dtype, "float32") == 0;
}

static const char *sort(const GraphkilnCall *call)
{
    if (call->input_count != 1 || call->result_count != 1)
        return "it takes one tensor and gives one";
    const GraphkilnArray *input = &call->inputs[0];
    const GraphkilnArray *result = &call->results[0];
    if (!is_float32(input) || !is_float32(result) || input->count != result->count)
        return "both tensors must be float32, and of one size";

    memcpy(result->data, input->data, input->count * sizeof(float));
    qsort(result->data, result->count, sizeof(float), compare_floats);
    return NULL;
}

static const GraphkilnFunction functions[] = {{"sort", sort}, {NULL, NULL}};

const GraphkilnPlugin graphkiln_plugin = {GRAPHKILN_PLUGIN_VERSION, functions};
