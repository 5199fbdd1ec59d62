/* SVG from Graphviz. Its layout can take any amount of time and memory, so it runs as a child
 * process that is limited in both. Its input and output are files in memory, so no pipe fills. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/routes/handlers.h"
#include "api/state/claims.h"

enum {
    DRAWING_SECONDS = 10,
    MAX_CHILD_SECONDS = 2 * DRAWING_SECONDS,
    POLL_MICROSECONDS = 2000,
    MAX_DOT_BYTES = 2 << 20,
    MAX_CHILD_BYTES = 1 << 30
};

static const char advice[] = "ask for a smaller ?depth=, or for ?format=dot";

typedef struct Child {
    int input;
    int output;
    pid_t pid; /* 0 unless it may be running. */
} Child;

static void end_child(void *context)
{
    const Child *child = context;
    if (child->pid > 0) {
        kill(child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    if (child->input >= 0)
        close(child->input);
    if (child->output >= 0)
        close(child->output);
}

static int spawn_dot(Child *child)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    bool has_files =
        posix_spawn_file_actions_adddup2(&files, child->input, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&files, child->output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) == 0;

    /* The daemon's own environment may hold a token. */
    char *environment[] = {NULL};
    char *arguments[] = {"dot", "-Tsvg", NULL};
    int code =
        has_files ? posix_spawnp(&child->pid, "dot", &files, NULL, arguments, environment) : ENOMEM;
    posix_spawn_file_actions_destroy(&files);
    return code;
}

static Child *start_child(Request *request, const Writer *dot)
{
    Child *child = NEW(&request->arena, Child);
    child->input = memfd_create("dot", MFD_CLOEXEC);
    child->output = memfd_create("svg", MFD_CLOEXEC);
    request_defer(request, end_child, child);
    if (child->input < 0 || child->output < 0 ||
        pwrite(child->input, dot->bytes, dot->size, 0) != (ssize_t)dot->size)
        bail(STATUS_INTERNAL, "cannot make files for Graphviz: %s", strerror(errno));

    int code = spawn_dot(child);
    if (code == ENOENT)
        bail(STATUS_UNSUPPORTED,
             "SVG needs Graphviz's dot, which is not installed: ask for ?format=dot");
    if (code != 0)
        bail(STATUS_INTERNAL, "cannot start Graphviz's dot: %s", strerror(code));
    prlimit(child->pid, RLIMIT_AS, &(struct rlimit){MAX_CHILD_BYTES, MAX_CHILD_BYTES}, NULL);
    /* Ends it even if the daemon is killed first. */
    prlimit(child->pid, RLIMIT_CPU, &(struct rlimit){MAX_CHILD_SECONDS, MAX_CHILD_SECONDS}, NULL);
    return child;
}

static void await_child(Child *child, Deadline *deadline)
{
    double give_up_at = clock_seconds() + DRAWING_SECONDS;
    int result = -1;
    while (waitpid(child->pid, &result, WNOHANG) == 0) {
        deadline_enforce(deadline);
        if (clock_seconds() > give_up_at)
            bail(STATUS_TOO_LARGE, "Graphviz did not draw the graph in %d seconds: %s",
                 DRAWING_SECONDS, advice);
        usleep(POLL_MICROSECONDS);
    }
    child->pid = 0;
    if (!WIFEXITED(result) || WEXITSTATUS(result) != 0)
        bail(STATUS_UNSUPPORTED, "Graphviz could not draw the graph: %s", advice);
}

void reply_drawing(Request *request, Response *response, const Writer *dot)
{
    if (dot->size > MAX_DOT_BYTES)
        bail(STATUS_TOO_LARGE, "the graph is too large to draw (%zu bytes of DOT): %s", dot->size,
             advice);
    Ticket *ticket = compile_ticket(request);
    request_enter(request, &request->service->compilers, ticket);
    Child *child = start_child(request, dot);
    await_child(child, &ticket->deadline);

    off_t size = lseek(child->output, 0, SEEK_END);
    char *svg = arena_alloc(&request->arena, size > 0 ? (size_t)size : 0);
    if (size < 0 || pread(child->output, svg, (size_t)size, 0) != size)
        bail(STATUS_INTERNAL, "cannot read Graphviz's drawing: %s", strerror(errno));
    reply_text(request, response, "image/svg+xml", (Span){svg, (size_t)size});
}
