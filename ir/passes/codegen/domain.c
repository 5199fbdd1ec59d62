#include "ir/passes/codegen/domain.h"

#include <string.h>

static bool add_cut(Domain *domain, int64_t cut)
{
    if (cut == 1 || cut == domain->count)
        return true;
    int at = 0;
    while (at < domain->cut_count && domain->cuts[at] < cut)
        at++;
    int64_t below = at > 0 ? domain->cuts[at - 1] : 1;
    int64_t above = at < domain->cut_count ? domain->cuts[at] : domain->count;
    if (above == cut)
        return true;
    if (cut % below != 0 || above % cut != 0 || domain->cut_count == MAX_CUTS)
        return false;
    memmove(domain->cuts + at + 1, domain->cuts + at,
            (size_t)(domain->cut_count++ - at) * sizeof cut);
    domain->cuts[at] = cut;
    return true;
}

static bool add_axes(Domain *domain, const int64_t *dims, int rank, int64_t unit)
{
    for (int axis = rank - 1; axis >= 0; unit *= dims[axis--]) {
        if (!add_cut(domain, unit))
            return false;
    }
    return true;
}

static bool keeps_fixed_axes_whole(const Domain *domain)
{
    for (int i = 0; i < domain->cut_count; i++) {
        int64_t cut = domain->cuts[i];
        if (cut < domain->columns ||
            (cut > domain->columns && cut < domain->rows * domain->columns))
            return false;
    }
    return true;
}

bool domain_require_columns(Domain *domain, int64_t columns)
{
    if (domain->columns)
        return domain->columns == columns;
    domain->columns = columns;
    return add_cut(domain, columns) && keeps_fixed_axes_whole(domain);
}

static bool require_rows(Domain *domain, int64_t rows, int64_t columns)
{
    if (!domain_require_columns(domain, columns) || (domain->rows && domain->rows != rows))
        return false;
    domain->rows = rows;
    return add_cut(domain, rows * columns) && keeps_fixed_axes_whole(domain);
}

static bool add_product_axes(Domain *domain, View a, View b)
{
    int64_t rows = a.dims[a.rank - 2];
    int64_t columns = b.dims[b.rank - 1];
    return require_rows(domain, rows, columns) &&
           add_axes(domain, a.dims, a.rank - 2, rows * columns);
}

bool domain_of(const Task *task, Domain *domain)
{
    *domain = (Domain){.count = task->count};
    if (task->convolution)
        return domain_require_columns(domain, task->convolution->features);
    if (task->kind == TASK_MATMUL)
        return add_product_axes(domain, task->reads.items[0], task->reads.items[1]);
    bool agrees = !task->target || add_axes(domain, task->target->dims, task->target->rank, 1);
    FOR_EACH (read, task->reads)
        agrees &= add_axes(domain, read.dims, read.rank, 1);
    if (task->kind == TASK_MAP)
        return agrees;
    return agrees && (task->inner == 1 ? domain_require_columns(domain, task->length)
                                       : require_rows(domain, task->length, task->inner));
}

static bool add_cuts(Domain *domain, const Domain *other, int64_t unit)
{
    for (int i = 0; i < other->cut_count; i++) {
        if (!add_cut(domain, other->cuts[i] * unit))
            return false;
    }
    return keeps_fixed_axes_whole(domain);
}

bool domain_join(Domain *domain, const Domain *other)
{
    if (domain->count < other->count) {
        Domain smaller = *domain;
        *domain = *other;
        return domain_join(domain, &smaller);
    }
    if (domain->count > other->count) {
        bool is_its_rows = domain->columns && other->count == domain->count / domain->columns;
        return is_its_rows && !other->columns && add_cuts(domain, other, domain->columns);
    }
    if (other->columns && !domain_require_columns(domain, other->columns))
        return false;
    if (other->rows && !require_rows(domain, other->rows, other->columns))
        return false;
    return add_cuts(domain, other, 1);
}

Shape domain_shape(const Domain *domain)
{
    int64_t columns = domain->columns     ? domain->columns
                      : domain->cut_count ? domain->cuts[0]
                                          : domain->count;
    int64_t innermost = columns * (domain->rows ? domain->rows : 1);
    Shape shape = {0};
    int64_t above = domain->count;
    for (int i = domain->cut_count - 1; i >= 0 && domain->cuts[i] >= innermost; i--) {
        shape_append(&shape, above / domain->cuts[i]);
        above = domain->cuts[i];
    }
    /* A cut at 1 is never listed, so a 1 by 1 matrix still has a batch axis to take. */
    if (domain->rows && above > innermost) {
        shape_append(&shape, above / innermost);
        above = innermost;
    }
    if (above > columns || domain->rows || shape.rank == 0)
        shape_append(&shape, above / columns);
    shape_append(&shape, columns);
    return shape;
}
