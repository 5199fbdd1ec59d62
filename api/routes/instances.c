/* Instances and their variables. */
#include <stdio.h>

#include "api/routes/handlers.h"
#include "api/state/instances.h"

static LiveInstance *acquire(Request *request)
{
    return live_acquire(request, path_text(request, "instance"));
}

static void put_instance(Writer *writer, const char *id, const InstanceStatus *status)
{
    put_open(writer, '{');
    put_string_field(writer, "id", id);
    put_string_field(writer, "artifact", status->artifact);
    put_int_field(writer, "step", status->step);
    put_int_field(writer, "saved_step", status->saved_step);
    put_bool_field(writer, "resident", status->is_resident);
    put_close(writer, '}');
}

static void reply_instance(Request *request, Response *response, const char *id,
                           const InstanceStatus *status)
{
    Writer *writer = reply_writer(request);
    put_instance(writer, id, status);
    reply_json(request, response, HTTP_OK, writer);
}

static InstanceStatus saved_status(const char *artifact, int64_t step, bool is_resident)
{
    InstanceStatus status = {.step = step, .saved_step = step, .is_resident = is_resident};
    snprintf(status.artifact, sizeof status.artifact, "%s", artifact);
    return status;
}

static void copy_variables(Request *request, Instance *instance, const char *source_id,
                           Ticket *ticket)
{
    int scope = request_scope(request);
    Instance *source = live_access(request, live_acquire(request, source_id), ticket);
    if (instance_copy_from(instance, source, attempt_error()) != STATUS_OK)
        or_bail(error_at(attempt_error(), "/variables_from"));
    request_unwind(request, scope);
}

void create_instance(Request *request, Response *response)
{
    const json_t *body =
        body_with_keys(request, (const char *const[]){"artifact", "variables_from", NULL});
    const char *artifact = member_text(body, "artifact");
    const char *source = member_text(body, "variables_from");
    if (!artifact)
        bail_on_member(body, "artifact", "an artifact's id");
    const char *id = request_new_id(request, STORE_INSTANCES);
    Ticket *ticket = run_ticket(request);
    Instance **instance = request_new_instance(request, artifact, ticket);
    if (source)
        copy_variables(request, *instance, source, ticket);

    InstanceStatus status = saved_status(artifact, instance_step(*instance), true);
    reply_instance(request, response, id, &status);
    reply_created(request, response, "/v1/instances", id);
    live_create(request, id, artifact, instance, ticket);
}

static void put_listed_instance(Request *request, Writer *writer, const StoreItem *item)
{
    InstanceStatus status = saved_status(item->artifact, item->step, false);
    live_update_status(request->service, item->id, &status);
    put_instance(writer, item->id, &status);
}

void list_instances(Request *request, Response *response)
{
    reply_store_page(request, response, STORE_INSTANCES, put_listed_instance);
}

void get_instance(Request *request, Response *response)
{
    LiveInstance *live = acquire(request);
    InstanceStatus status = live_status(request, live);
    reply_instance(request, response, live->entry.id, &status);
}

void delete_instance(Request *request, Response *response)
{
    (void)response;
    live_delete(request, acquire(request), run_ticket(request));
}

void save_instance(Request *request, Response *response)
{
    body_with_keys(request, (const char *const[]){NULL});
    LiveInstance *live = acquire(request);
    Instance *instance = live_access(request, live, run_ticket(request));
    request_require_current(request, "if_step", instance_step(instance));
    or_bail(live_save(request->service, live, attempt_error()));
    InstanceStatus status = live_status(request, live);
    reply_instance(request, response, live->entry.id, &status);
}

void get_variables(Request *request, Response *response)
{
    Texts names = query_texts(request, "name");
    Encoding encoding = accepted_encoding(request);
    Variables *variables = request_new_variables(request);
    Instance *instance = live_access(request, acquire(request), run_ticket(request));
    request_require_current(request, "if_step", instance_step(instance));

    /* JSON text is a copy already, but safetensors is sent from where the tensors lie. */
    VariableQuery query = {names.items, names.count,
                           .keeps_drift = query_int(request, "replicas", 0) != 0,
                           .borrows = encoding == ENCODING_JSON};
    Pieces pieces = {0};
    or_bail(instance_read(instance, &query, variables, attempt_error()));
    or_bail(variables_encode(variables, encoding, &pieces, attempt_error()));
    reply_tensors(request, response, pieces);
}

void patch_variables(Request *request, Response *response)
{
    Ticket *ticket = run_ticket(request);
    Variables *variables = request_new_variables(request);
    LiveInstance *live = acquire(request);
    request_enter(request, &live->turn, ticket);
    Instance *instance = live_access(request, live, ticket);
    request_require_current(request, "if_step", instance_step(instance));
    or_bail(variables_decode(variables, instance_artifact(instance), body_tensors(request),
                             query_bool(request, "ignore_unknown"), attempt_error()));

    InstanceStatus status = live_status(request, live);
    if (variables->has_step)
        status.step = variables->step;
    Writer *writer = reply_writer(request);
    put_instance(writer, live->entry.id, &status);
    put_reopen(writer);
    put_key(writer, "written");
    put_open(writer, '[');
    FOR_EACH (variable, variables->tensors)
        put_string(writer, variable.name);
    put_close(writer, ']');
    put_close(writer, '}');
    reply_json(request, response, HTTP_OK, writer);
    or_bail(instance_write(instance, variables, attempt_error()));
}
