/* A step needs the writers of what it reads, and if it has an effect or can fail, the effect before
 * it. It also has wishes: to overwrite a value in place, it must follow that value's other readers,
 * and for a variable all that can fail. Wishes may form cycles, as in a swap; those that do are
 * dropped, and cost a copy.
 */
#include "ir/passes/memory/dependencies.h"

#include <stdlib.h>

typedef struct Constraints {
    Ints needed_by;
    Ints wished_by;
    int unmet_needs;
    int unmet_wishes;
    int rank; /* Its place in an order that meets every wish which is kept, counted from 1. */
    int depth;
} Constraints;

typedef struct Analysis {
    Arena *arena;
    const Plan *plan;
    Block *block;
    Usage *usages;
    Constraints *of;
    int commit; /* The last task. */
    Ints order;
} Analysis;

Usage *usages_new(Arena *arena, const Plan *plan)
{
    Usage *usages = NEW_ARRAY(arena, Usage, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++)
        usages[i] = (Usage){.writer = NO_STEP, .first_update = NO_STEP, .original = i};
    return usages;
}

/* Returns false if the list ends with the item already. */
static bool push_once(Arena *arena, Ints *list, int item)
{
    if (list->count && list->items[list->count - 1] == item)
        return false;
    PUSH(arena, list, item);
    return true;
}

static void need(Analysis *a, int first, int then)
{
    if (first != NO_STEP && push_once(a->arena, &a->of[first].needed_by, then))
        a->of[then].unmet_needs++;
}

static void wish(Analysis *a, int first, int then)
{
    if (first != then && push_once(a->arena, &a->of[first].wished_by, then))
        a->of[then].unmet_wishes++;
}

static void add_data_needs(Analysis *a, Step *step, int at)
{
    for (int i = 0; i < step->reads.count; i++) {
        int *buffer = &step->reads.items[i].buffer;
        need(a, a->usages[*buffer].writer, at);
        *buffer = a->usages[*buffer].original;
        if (a->plan->buffers.items[*buffer].space != SPACE_CONSTANT)
            push_once(a->arena, &a->usages[*buffer].readers, at);
    }
    FOR_EACH (write, step->writes) {
        Usage *usage = &a->usages[write.buffer];
        usage->writer = at;
        if (write.updates != NO_OPERAND)
            usage->first_update = a->usages[step->reads.items[write.updates].buffer].first_update;
        if (usage->first_update == NO_STEP)
            usage->first_update = at;
        if (step->kind == STEP_BARRIER)
            usage->original = step->reads.items[write_at].buffer;
    }
}

static void add_needs(Analysis *a)
{
    int last_effect = NO_STEP;
    FOR_EACH_STEP (step, a->block) {
        add_data_needs(a, step, step_at);
        if (step->has_effect || step->can_fail)
            need(a, last_effect, step_at);
        if (step->has_effect)
            last_effect = step_at;
        if (step_may_stop_run(step))
            need(a, step_at, a->commit);
    }
    FOR_EACH (result, a->block->results)
        a->block->results.items[result_at] = a->usages[result].original;
}

static void wish_to_overwrite(Analysis *a, int buffer, int writer)
{
    FOR_EACH (reader, a->usages[buffer].readers)
        wish(a, reader, writer);
}

/* Of several steps that update one buffer, only the last can do so in place. */
static void add_update_wishes(Analysis *a)
{
    for (int at = a->commit - 1; at >= 0; at--) {
        const Step *step = a->block->steps.items[at];
        FOR_EACH (write, step->writes) {
            if (write.updates == NO_OPERAND)
                continue;
            int updated = step->reads.items[write.updates].buffer;
            if (a->plan->buffers.items[updated].space == SPACE_ARENA &&
                !a->usages[updated].is_updated)
                wish_to_overwrite(a, updated, at);
            a->usages[updated].is_updated = true;
        }
    }
}

static void add_result_wishes(Analysis *a, const Step *owner)
{
    const int *replaced = replaced_buffers(a->arena, a->plan, owner, a->block);
    FOR_EACH (result, a->block->results) {
        int writer = a->usages[result].first_update;
        if (writer == NO_STEP)
            continue;
        if (replaced[result_at] != NO_BUFFER)
            wish_to_overwrite(a, replaced[result_at], writer);
        if (!owner && result_at >= a->plan->outputs.count)
            wish(a, a->commit, writer);
    }
}

static void rank_next(Analysis *a, int task)
{
    PUSH(a->arena, &a->order, task);
    a->of[task].rank = a->order.count;
}

static void rank_if_free(Analysis *a, int task)
{
    const Constraints *c = &a->of[task];
    if (!c->rank && !c->unmet_needs && !c->unmet_wishes)
        rank_next(a, task);
}

/* Kahn's algorithm. When only wishes hold it up, the earliest step that is left gives up its own:
 * the block's order meets every need, so that step has no other constraint. */
static void rank_tasks(Analysis *a)
{
    for (int task = 0; task <= a->commit; task++)
        rank_if_free(a, task);
    for (int done = 0, earliest = 0; done <= a->commit; done++) {
        if (done == a->order.count) {
            while (a->of[earliest].rank)
                earliest++;
            rank_next(a, earliest);
        }
        const Constraints *finished = &a->of[a->order.items[done]];
        FOR_EACH (next, finished->needed_by) {
            a->of[next].unmet_needs--;
            rank_if_free(a, next);
        }
        FOR_EACH (next, finished->wished_by) {
            a->of[next].unmet_wishes--;
            rank_if_free(a, next);
        }
    }
}

static int deeper_first(const void *left, const void *right, void *context)
{
    const Constraints *of = context;
    int x = *(const int *)left, y = *(const int *)right;
    return of[x].depth != of[y].depth ? of[y].depth - of[x].depth : x - y;
}

static Tasks make_tasks(Analysis *a)
{
    static Step commit = {.kind = STEP_BARRIER};
    Tasks tasks = {NEW_ARRAY(a->arena, Task, a->order.count), a->order.count, a->order.count};
    FOR_EACH (at, a->order) {
        Task *task = &tasks.items[at];
        const Constraints *c = &a->of[at];
        task->step = at == a->commit ? &commit : a->block->steps.items[at];
        task->after = c->needed_by;
        FOR_EACH (next, c->wished_by) {
            if (a->of[next].rank > c->rank)
                PUSH(a->arena, &task->after, next);
        }
        FOR_EACH (next, task->after) {
            PUSH(a->arena, &tasks.items[next].before, at);
            if (a->of[next].depth <= c->depth)
                a->of[next].depth = c->depth + 1;
        }
        if (task->before.count > 1)
            qsort_r(task->before.items, (size_t)task->before.count, sizeof(int), deeper_first,
                    a->of);
    }
    return tasks;
}

Tasks find_dependencies(Arena *arena, const Plan *plan, const Step *owner, Block *block,
                        Usage *usages)
{
    Analysis a = {arena, plan, block, usages, .commit = block->steps.count};
    a.of = NEW_ARRAY(arena, Constraints, a.commit + 1);
    add_needs(&a);
    add_update_wishes(&a);
    add_result_wishes(&a, owner);
    rank_tasks(&a);
    return make_tasks(&a);
}
