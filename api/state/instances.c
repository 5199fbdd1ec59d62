#include "api/state/instances.h"

#include <math.h>
#include <stdio.h>

#include "api/state/checkpoint.h"

static const double SECONDS_BETWEEN_FAILED_SAVES = 10;

/* For one instance's step to end. The others are saved before it is waited for again. */
static const double LONGEST_WAIT_SECONDS = 5;

typedef struct Sweep {
    Service *service;
    Status status;
    Error *error;
} Sweep;

static void live_init(Entry *entry)
{
    LiveInstance *live = (LiveInstance *)entry;
    gate_init(&live->turn, 1);
    gate_init(&live->access, 1);
    pthread_mutex_init(&live->mutex, NULL);
}

static void live_destroy(Entry *entry)
{
    LiveInstance *live = (LiveInstance *)entry;
    if (live->instance)
        instance_free(live->instance);
    pthread_mutex_destroy(&live->mutex);
    gate_destroy(&live->access);
    gate_destroy(&live->turn);
}

const EntryType live_instance_type = {"instance", sizeof(LiveInstance), live_init, live_destroy};

LiveInstance *live_acquire(Request *request, const char *id)
{
    return (LiveInstance *)request_acquire(request, &request->service->instances, id);
}

/* Tells those without access what has become of the instance. */
static void publish(void *context)
{
    LiveInstance *live = context;
    const Instance *instance = live->instance;
    Residence residence = ENTRY_EMPTY;
    if (instance)
        residence =
            instance_revision(instance) == live->saved_revision ? ENTRY_SAVED : ENTRY_UNSAVED;

    pthread_mutex_lock(&live->mutex);
    live->status.is_resident = instance != NULL;
    if (instance)
        live->status.step = instance_step(instance);
    if (residence == ENTRY_SAVED)
        live->status.saved_step = live->status.step;
    if (residence == ENTRY_UNSAVED && live->entry.residence != ENTRY_UNSAVED)
        live->unsaved_since = clock_seconds();
    live->entry.residence = residence;
    pthread_mutex_unlock(&live->mutex);
}

static void enter(Request *request, LiveInstance *live, Ticket *ticket)
{
    request_enter(request, &live->access, ticket);
    request_defer(request, publish, live);
}

/* Takes an instance that is just as the store has it. */
static void install(LiveInstance *live, const char *artifact, Instance **instance)
{
    live->instance = *instance;
    *instance = NULL;
    live->saved_revision = instance_revision(live->instance);
    pthread_mutex_lock(&live->mutex);
    snprintf(live->status.artifact, sizeof live->status.artifact, "%s", artifact);
    pthread_mutex_unlock(&live->mutex);
    publish(live);
}

static StoreInstance read_record(Request *request, const LiveInstance *live)
{
    StoreInstance record;
    StoreError cause;
    StoreStatus status = store_get_instance(request->service->store, live->entry.id,
                                            allocator_of(&request->arena), &record, &cause);
    require_found(status, &cause, &live->entry);
    return record;
}

static void load(Request *request, LiveInstance *live, Ticket *ticket)
{
    int scope = request_scope(request);
    StoreInstance record = read_record(request, live);
    Instance **instance = request_new_instance(request, record.artifact, ticket);
    or_bail(checkpoint_restore(request->service->store, &record, *instance, attempt_error()));
    install(live, record.artifact, instance);
    request_unwind(request, scope);
}

Instance *live_access(Request *request, LiveInstance *live, Ticket *ticket)
{
    enter(request, live, ticket);
    if (!live->instance)
        load(request, live, ticket);
    return live->instance;
}

void live_create(Request *request, const char *id, const char *artifact, Instance **instance,
                 Ticket *ticket)
{
    Service *service = request->service;
    LiveInstance *live = live_acquire(request, id);
    enter(request, live, ticket);
    if (live->instance)
        bail_taken(id);
    bool *is_reserved =
        request_reserve(request, &service->instance_count, service->config.max_instances,
                        "instances", "--max-instances");
    or_bail(checkpoint_write(service->store, store_create_instance, id, artifact, *instance,
                             attempt_error()));
    *is_reserved = true;
    install(live, artifact, instance);
}

void live_delete(Request *request, LiveInstance *live, Ticket *ticket)
{
    ticket->is_admitted = true; /* A full queue must not keep out what would shorten it. */
    enter(request, live, ticket);
    if (query_has(request, "if_step"))
        request_require_current(request, "if_step", live_status(request, live).step);
    StoreError cause;
    require_found(store_delete_instance(request->service->store, live->entry.id, &cause), &cause,
                  &live->entry);
    request->service->instance_count--;
    if (live->instance)
        instance_free(live->instance);
    live->instance = NULL;
    live->deletions++;
}

static void copy_status_if_resident(Entry *entry, void *status)
{
    LiveInstance *live = (LiveInstance *)entry;
    pthread_mutex_lock(&live->mutex);
    if (live->status.is_resident)
        *(InstanceStatus *)status = live->status;
    pthread_mutex_unlock(&live->mutex);
}

InstanceStatus live_status(Request *request, LiveInstance *live)
{
    InstanceStatus status = {0};
    copy_status_if_resident(&live->entry, &status);
    if (!status.is_resident) {
        StoreInstance record = read_record(request, live);
        snprintf(status.artifact, sizeof status.artifact, "%s", record.artifact);
        status.step = status.saved_step = record.step;
    }
    return status;
}

void live_update_status(Service *service, const char *id, InstanceStatus *status)
{
    registry_peek(&service->instances, id, copy_status_if_resident, status);
}

Status live_save(Service *service, LiveInstance *live, Error *error)
{
    if (!live->instance || instance_revision(live->instance) == live->saved_revision)
        return STATUS_OK;
    Status status = checkpoint_write(service->store, store_save_instance, live->entry.id,
                                     live->status.artifact, live->instance, error);
    if (status != STATUS_OK) {
        service->counters.failed_saves++;
        return error_prefix(error, "saving instance \"%s\"", live->entry.id);
    }
    live->saved_revision = instance_revision(live->instance);
    publish(live);
    return STATUS_OK;
}

static Status save_unasked(Service *service, LiveInstance *live, Error *error)
{
    Ticket ticket = {&service->queue, {clock_seconds(), LONGEST_WAIT_SECONDS, "autosave"}, true};
    Status status = gate_enter(&live->access, &ticket, error);
    if (status != STATUS_OK)
        return status;
    status = live_save(service, live, error);
    gate_leave(&live->access);
    if (status != STATUS_OK && service->config.report)
        service->config.report(service->config.context, "save", error);
    return status;
}

/* A stop does not wait for the last request to end: the daemon may be killed before it does. */
static bool save_is_due(const Service *service, LiveInstance *live, double used_at)
{
    const ServiceConfig *config = &service->config;
    double now = clock_seconds();
    pthread_mutex_lock(&live->mutex);
    double unsaved_seconds = now - live->unsaved_since;
    pthread_mutex_unlock(&live->mutex);
    double pause = fmin(config->autosave_seconds, SECONDS_BETWEEN_FAILED_SAVES);
    if (live->save_failed_at > 0 && now - live->save_failed_at < pause)
        return false;
    return service->is_stopping || unsaved_seconds >= config->autosave_seconds ||
           now - used_at >= config->idle_seconds;
}

static void save_if_due(Entry *entry, double used_at, void *context)
{
    Service *service = context;
    LiveInstance *live = (LiveInstance *)entry;
    Error error;
    if (!save_is_due(service, live, used_at))
        return;
    Status status = save_unasked(service, live, &error);
    if (status != STATUS_OK && status != STATUS_DEADLINE)
        live->save_failed_at = clock_seconds();
}

void instances_autosave(Service *service)
{
    registry_visit_unsaved(&service->instances, save_if_due, service);
}

static void save_now(Entry *entry, double used_at, void *context)
{
    (void)used_at;
    Sweep *sweep = context;
    Error error;
    if (save_unasked(sweep->service, (LiveInstance *)entry, &error) != STATUS_OK) {
        *sweep->error = error;
        sweep->status = error.status;
    }
}

Status instances_save_all(Service *service, Error *error)
{
    Sweep sweep = {service, STATUS_OK, error};
    registry_visit_unsaved(&service->instances, save_now, &sweep);
    return sweep.status;
}
