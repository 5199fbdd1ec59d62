/* Runs. The request's own thread reads the inputs and writes the reply. The steps go to the compute
 * worker a slice at a time, so that runs take turns and tiny steps share one hand-off. */
#include <string.h>

#include "api/routes/handlers.h"
#include "api/state/instances.h"
#include "ir/driver/run.h"

static const double SLICE_SECONDS = 0.01;

typedef struct Running {
    Request *request;
    Response *response;
    Ticket *ticket;
    Run *run;
    Instance *instance;

    /* Only for a run of a stored instance. */
    LiveInstance *live;
    int64_t deletions;
    int outside_turn; /* A scope of the request. */
} Running;

static void free_run(void *run)
{
    run_free(run);
}

static Run *prepare(Request *request, Artifact *artifact)
{
    Texts fetch = query_texts(request, "fetch");
    RunOptions options = {
        .steps = query_int(request, "steps", 0),
        .keeps_last = query_int(request, "keep", KEEP_ALL) == KEEP_LAST,
        .fetch = fetch.items,
        .fetch_count = fetch.count,
        .check = (RunCheck)query_int(request, "check", RUN_CHECK_NONE),
        .profile = query_bool(request, "profile"),
    };
    Ticket *ticket = compile_ticket(request);
    int scope = request_scope(request);
    if (run_compiles_variant(&options))
        request_enter(request, &request->service->compilers, ticket);
    Run *run = NULL;
    or_bail(run_prepare(artifact, &options, body_tensors(request), &ticket->deadline, &run,
                        attempt_error()));
    request_keep(request, free_run, run);
    request_unwind(request, scope);
    request->service->counters.runs++;
    return run;
}

static Status take_steps(void *context, Error *error)
{
    const Running *running = context;
    Counters *counters = &running->request->service->counters;
    int64_t steps_before = run_steps_done(running->run);
    double started_at = clock_seconds();
    Status status = run_advance(running->run, running->instance, SLICE_SECONDS,
                                &running->ticket->deadline, error);
    counters->run_nanoseconds += nanoseconds_since(started_at);
    counters->run_steps += run_steps_done(running->run) - steps_before;
    return status;
}

static void take_slice(Running *running)
{
    Worker *worker = &running->request->service->worker;
    if (worker_call(worker, running->ticket, take_steps, running, attempt_error()) == STATUS_OK)
        return;
    run_put_prints_field(&running->request->problem_fields, running->run);
    bail_again();
}

static void reply_run(const Running *running)
{
    Request *request = running->request;
    Pieces pieces = {0};
    or_bail(run_reply(running->run, accepted_encoding(request), &pieces, attempt_error()));
    reply_tensors(request, running->response, pieces);
}

void run_artifact(Request *request, Response *response)
{
    Running running = {request, response, run_ticket(request)};
    CachedArtifact *cached = cached_find(request, path_text(request, "artifact"), running.ticket);
    running.run = prepare(request, cached_open(request, cached, running.ticket));
    int scope = request_scope(request);
    running.instance = cached_lend_instance(request, cached, running.ticket);
    while (!run_is_done(running.run))
        take_slice(&running);
    request_unwind(request, scope);
    reply_run(&running);
}

static void finish_on_instance(void *context)
{
    Running *running = context;
    Request *request = running->request;
    LiveInstance *live = running->live;
    int scope = request_scope(request);
    while (!run_is_done(running->run)) {
        running->instance = live_access(request, live, running->ticket);
        if (live->deletions != running->deletions)
            bail(STATUS_NOT_FOUND, "instance \"%s\" was deleted during the run", live->entry.id);
        take_slice(running);
        request_unwind(request, scope);
    }
    request_unwind(request, running->outside_turn);
    reply_run(running);
}

static bool has_fact(const Error *error, const char *key)
{
    for (int i = 0; i < error->fact_count; i++) {
        if (strcmp(error->facts[i].key, key) == 0)
            return true;
    }
    return false;
}

void run_instance(Request *request, Response *response)
{
    Running running = {request, response, run_ticket(request)};
    running.live = live_acquire(request, path_text(request, "instance"));
    running.outside_turn = request_scope(request);
    request_enter(request, &running.live->turn, running.ticket);

    int scope = request_scope(request);
    const Instance *instance = live_access(request, running.live, running.ticket);
    int64_t first_step = instance_step(instance);
    request_require_current(request, "if_step", first_step);
    running.deletions = running.live->deletions;
    Artifact *artifact = request_retain_artifact(request, instance);
    request_unwind(request, scope);

    running.run = prepare(request, artifact);
    Error *error = attempt_error();
    Status status = attempt(finish_on_instance, &running, error);
    /* Steps may have been taken, even if it was a wait or the reply that failed. */
    request->has_had_effect = run_steps_done(running.run) > 0;
    if (status != STATUS_OK && !has_fact(error, "step"))
        error_add_number(error, "step", first_step + run_steps_done(running.run));
    or_bail(status);
}
