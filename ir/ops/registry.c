#include "ir/ops/registry.h"

#include <assert.h>
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/core/spelling.h"
#include "ir/ops/families.h"

const OpFamily op_families[] = {
    {"Elementwise functions", unary_ops},
    {"Arithmetic, comparisons and bits", binary_ops},
    {"Elementwise primitives", elementwise_primitives},
    {"Contraction primitives", contraction_primitives},
    {"Layout primitives", layout_primitives},
    {"Indexed primitives", indexed_primitives},
    {"Window primitives", window_primitives},
    {"Activations and other elementwise ops", elementwise_ops},
    {"Logic", logic_ops},
    {"Casts", cast_ops},
    {"Reductions", reduction_ops},
    {"Sorting and counting", sorting_ops},
    {"Matrix products", matmul_ops},
    {"Convolutions", convolution_ops},
    {"Pooling", pooling_ops},
    {"Resizing", resize_ops},
    {"Regions of interest", roi_align_ops},
    {"Shapes", shape_ops},
    {"Slices and joins", slicing_ops},
    {"Padding", pad_ops},
    {"Gathers and scatters", indexing_ops},
    {"Softmax and norms", normalization_ops},
    {"Losses", loss_ops},
    {"Variable updates", update_ops},
    {"Printing and plugins", host_ops},
    {"Assignment and blocks", control_ops},
    {"Calls", call_ops},
    {"Gradients", training_ops},
    {"Optimizers", optimizer_ops},
    {"Random numbers", random_ops},
    {"Collectives", collective_ops},
    {0},
};

const OpAlias op_aliases[] = {
    {"clamp", "clip"},
    {"internal_cast", "cast"},
    {"lamb_updater", "adam_updater"},
    {"print_ipu_tensor", "print_tensor"},
    {"rename", "identity"},
    {"tied_gather", "gather"},
    {0},
};

/* Ops that only make sense on an IPU, and what does their job here. */
static const struct Refusal {
    const char *name;
    const char *advice;
} refusals[] = {
    {"host_load", "declare a graph input, and send its data with the run"},
    {"host_store", "list the tensor in \"outputs\""},
    {"host_pow2scale_cast_to_fp8", "use pow2scale_cast_to_fp8"},
    {"host_pow2scale_cast_from_fp8", "use pow2scale_cast_from_fp8"},
    {"remote_load", "give the variable the storage \"OffChip\", and read it as any other"},
    {"remote_store", "give the variable the storage \"OffChip\", and write it with assign"},
    {"remote_code_load", "a plan holds all of its graphs, so use call alone"},
    {"ipu_copy", "a replica is one device, so use the tensor itself, or identity"},
    {"io_tile_copy", "the compiler plans transfers for variables whose storage is \"OffChip\""},
    {"all_reduce", "use replicated_all_reduce across replicas, or add within one"},
    {"all_reduce_identical_inputs", "use replicated_all_reduce across replicas"},
    {"all_reduce_identical_grad_inputs", "use replicated_all_reduce across replicas"},
    {"begin_ipu_block", "a replica is one device, so leave it out"},
    {"optimizer_group", "use one minimize for each group of variables"},
};

enum {
    KEY_SIZE = 64,
    INDEX_CAPACITY = 1024
};

/* A name without its letter case and inner underscores. */
typedef struct Key {
    char text[KEY_SIZE];
} Key;

typedef struct Entry {
    const char *key;
    const OpDef *op;
} Entry;

typedef struct Index {
    Entry entries[INDEX_CAPACITY];
    size_t count;
} Index;

/* Built once, and read-only from then on. */
static struct {
    Index by_name;
    Index by_key; /* Only what a document may name. */
    Key keys[INDEX_CAPACITY];
    const OpDef *by_primitive[PRIM_COUNT];
} registry;

static pthread_once_t registry_once = PTHREAD_ONCE_INIT;

/* Leaves a last underscore out too. A name that is too long is cut, and so matches nothing. */
static Key key_of(const char *prefix, const char *name)
{
    Key key;
    int length = snprintf(key.text, sizeof key.text, "%s", prefix);
    for (const char *letter = name; *letter && length < KEY_SIZE - 1; letter++) {
        if (*letter != '_')
            key.text[length++] = (char)tolower((unsigned char)*letter);
    }
    key.text[length] = '\0';
    return key;
}

static int compare_entries(const void *first, const void *second)
{
    return strcmp(((const Entry *)first)->key, ((const Entry *)second)->key);
}

static void index_add(Index *index, const char *key, const OpDef *op)
{
    assert(index->count < INDEX_CAPACITY);
    index->entries[index->count++] = (Entry){key, op};
}

static void index_sort(Index *index)
{
    qsort(index->entries, index->count, sizeof(Entry), compare_entries);
    for (size_t i = 1; i < index->count; i++)
        assert(compare_entries(&index->entries[i - 1], &index->entries[i]) && "a name is taken");
}

static const OpDef *index_find(const Index *index, const char *key)
{
    const Entry *entry =
        bsearch(&(Entry){key}, index->entries, index->count, sizeof(Entry), compare_entries);
    return entry ? entry->op : NULL;
}

static void add_spelling(const char *spelling, const OpDef *op)
{
    assert(op && registry.by_key.count < INDEX_CAPACITY);
    Key *key = &registry.keys[registry.by_key.count];
    *key = key_of("", spelling);
    index_add(&registry.by_key, key->text, op);
}

static void add_op(const OpDef *op)
{
    index_add(&registry.by_name, op->name, op);
    if (!(op->flags & OP_INTERNAL))
        add_spelling(op->name, op);
    /* A later op that shares a primitive is a marked form of the first. */
    if (op->primitive != PRIM_NONE && !registry.by_primitive[op->primitive])
        registry.by_primitive[op->primitive] = op;
}

static void build_registry(void)
{
    for (const OpFamily *family = op_families; family->title; family++) {
        for (const OpDef *op = family->ops; op->name; op++)
            add_op(op);
    }
    index_sort(&registry.by_name);
    for (const OpAlias *alias = op_aliases; alias->spelling; alias++)
        add_spelling(alias->spelling, index_find(&registry.by_name, alias->name));
    index_sort(&registry.by_key);
}

static const char *nearest_name(const char *word)
{
    Spelling spelling = {word};
    for (const OpFamily *family = op_families; family->title; family++) {
        for (const OpDef *op = family->ops; op->name; op++) {
            if (!(op->flags & OP_INTERNAL))
                spelling_consider(&spelling, op->name);
        }
    }
    for (const OpAlias *alias = op_aliases; alias->spelling; alias++)
        spelling_consider(&spelling, alias->spelling);
    return spelling.nearest;
}

_Noreturn static void refuse_name(const char *spelling)
{
    Key key = key_of("", spelling);
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        if (strcmp(key_of("", refusals[i].name).text, key.text) == 0)
            bail(STATUS_UNSUPPORTED, "%s needs an IPU: %s", refusals[i].name, refusals[i].advice);
    }
    const char *nearest = nearest_name(spelling);
    if (!nearest)
        nearest = nearest_name(key_of("onnx.", spelling).text);
    bail_suggesting(nearest, STATUS_UNKNOWN_OP, "there is no op \"%s\"", spelling);
}

const OpDef *op_resolve(const char *spelling, bool *is_twin)
{
    pthread_once(&registry_once, build_registry);
    const OpDef *op = index_find(&registry.by_key, key_of("", spelling).text);
    if (!op)
        op = index_find(&registry.by_key, key_of("onnx.", spelling).text);
    if (!op)
        refuse_name(spelling);
    *is_twin = spelling[strlen(spelling) - 1] == '_';
    if (*is_twin && !(op->flags & OP_HAS_TWIN))
        bail_suggesting(op->name, STATUS_UNKNOWN_OP,
                        "%s has no in-place form: follow it with assign", op->name);
    return op;
}

const OpDef *op_named(const char *name)
{
    pthread_once(&registry_once, build_registry);
    const OpDef *op = index_find(&registry.by_name, name);
    assert(op && "no such op");
    return op;
}

const OpDef *op_of_primitive(Primitive primitive)
{
    pthread_once(&registry_once, build_registry);
    assert(registry.by_primitive[primitive] && "no op has this primitive");
    return registry.by_primitive[primitive];
}
