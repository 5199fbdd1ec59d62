/* Plugins: functions in a shared library that graphs call with the op `call_cpu_op`.
 *
 * A plugin defines `graphkiln_plugin` and links to nothing of ours. Only the operator loads one,
 * with --plugin. It runs inside the process, so it must check its tensors: a client chooses them.
 */
#ifndef GRAPHKILN_PLUGIN_H
#define GRAPHKILN_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRAPHKILN_PLUGIN_VERSION 1

/* Row-major elements. Nothing here outlasts the call. */
typedef struct GraphkilnArray {
    const char *dtype; /* Such as "float32". */
    int rank;
    const int64_t *shape;
    size_t count; /* Of elements. */
    void *data;
} GraphkilnArray;

typedef struct GraphkilnCall {
    int input_count;
    const GraphkilnArray *inputs; /* Read only. */
    int result_count;
    const GraphkilnArray *results; /* As the op declares them, and all zeros at first. */
} GraphkilnCall;

typedef struct GraphkilnFunction {
    const char *id;
    /* Returns NULL, or a message that fails the run and that outlasts the call. It is called once
     * for each replica. */
    const char *(*call)(const GraphkilnCall *call);
} GraphkilnFunction;

typedef struct GraphkilnPlugin {
    int version;                        /* GRAPHKILN_PLUGIN_VERSION */
    const GraphkilnFunction *functions; /* Ends with a NULL id. */
} GraphkilnPlugin;

extern const GraphkilnPlugin graphkiln_plugin;

#ifdef __cplusplus
}
#endif

#endif
