#include "api/state/checkpoint.h"

#include "api/http/handler.h"

typedef struct Saving {
    Store *store;
    InstanceWriter write;
    StoreInstance record;
    Instance *instance;
    Variables variables;
} Saving;

typedef struct Restoring {
    Store *store;
    const StoreInstance *record;
    Instance *instance;
    Arena arena;
} Restoring;

static void save(void *context)
{
    Saving *saving = context;
    VariableQuery changes = {.skips_unset = true, .only_changes = true, .borrows = true};
    or_bail(instance_read(saving->instance, &changes, &saving->variables, attempt_error()));

    NamedTensors tensors = saving->variables.tensors;
    StoreVariable *variables = NEW_ARRAY(&saving->variables.arena, StoreVariable, tensors.count);
    for (int i = 0; i < tensors.count; i++) {
        const Tensor *tensor = &tensors.items[i].tensor;
        Data data = {(size_t)type_bytes(&tensor->type), tensor->bytes ? tensor->bytes : ""};
        data.digest = digest_of(data.bytes, data.size);
        variables[i] = (StoreVariable){tensors.items[i].name, store_blob_of(&data)};
    }
    saving->record.variables = variables;
    saving->record.variable_count = (size_t)tensors.count;
    StoreError cause;
    require_stored(saving->write(saving->store, &saving->record, &cause), &cause);
}

Status checkpoint_write(Store *store, InstanceWriter write, const char *id, const char *artifact,
                        Instance *instance, Error *error)
{
    Saving saving = {store, write, {id, artifact, instance_step(instance)}, instance};
    Status status = attempt(save, &saving, error);
    variables_free(&saving.variables);
    return status;
}

/* A variable that was saved for several groups or replicas has a leading axis of them. */
static Type saved_type(const Port *port, size_t size)
{
    size_t one = (size_t)type_bytes(&port->type);
    if (size == one)
        return port->type;
    if (one == 0 || size % one != 0)
        bail(STATUS_DAMAGED, "the saved variable \"%s\" has %zu bytes, which is no %s", port->name,
             size, type_text(&port->type).text);
    Type type = {port->type.dtype, SHAPE((int64_t)(size / one))};
    for (int axis = 0; axis < port->type.shape.rank; axis++)
        shape_append(&type.shape, port->type.shape.dims[axis]);
    return type;
}

static void restore_variable(Restoring *restoring, const Port *port, const StoreBlob *value)
{
    Arena mark = restoring->arena;
    NamedTensor named = {port->name, {saved_type(port, value->size)}};
    named.tensor.bytes = instance_variable_memory(restoring->instance, port->name, value->size);
    if (!named.tensor.bytes)
        named.tensor.bytes = arena_alloc(&restoring->arena, value->size);
    StoreError cause;
    require_stored(
        store_read_blob(restoring->store, value->digest, named.tensor.bytes, value->size, &cause),
        &cause);
    Variables one = {.tensors = {&named, 1, 1}};
    or_bail(instance_write(restoring->instance, &one, attempt_error()));
    arena_rewind(&restoring->arena, mark);
}

static void restore(void *context)
{
    Restoring *restoring = context;
    const StoreInstance *record = restoring->record;
    Ports ports = artifact_plan(instance_artifact(restoring->instance))->variables;
    Map by_name = {0};
    for (int i = 0; i < ports.count; i++)
        map_put_text(&restoring->arena, &by_name, ports.items[i].name, &ports.items[i]);

    for (size_t i = 0; i < record->variable_count; i++) {
        const StoreVariable *variable = &record->variables[i];
        const Port *port = map_get_text(&by_name, variable->name);
        if (!port)
            bail(STATUS_DAMAGED, "the saved variable \"%s\" is not the artifact's", variable->name);
        restore_variable(restoring, port, &variable->value);
    }
    Variables step = {.has_step = true, .step = record->step};
    or_bail(instance_write(restoring->instance, &step, attempt_error()));
}

Status checkpoint_restore(Store *store, const StoreInstance *record, Instance *instance,
                          Error *error)
{
    Restoring restoring = {store, record, instance};
    Status status = attempt(restore, &restoring, error);
    arena_free(&restoring.arena);
    return status;
}
