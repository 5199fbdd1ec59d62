/* One line of a large matrix against a few vectors, at the speed of memory. */
#include "ir/runtime/kernels/map.h"

enum {
    MOST_ROWS_LOG2 = 3,
    MOST_ROWS = 1 << MOST_ROWS_LOG2 /* At once. */
};

/* `held` has a vector for each row: its scalar repeated, or its running sums. */
typedef void (*Visit)(F32 *held, char *vector, F32 elements, int64_t bytes);

INLINE void visit_part(const LinePass *line, int rows, F32 *held, Visit visit, int64_t at,
                       int64_t bytes)
{
    F32 elements = (F32)load_up_to(line->elements + at, bytes);
    UNROLLED
    for (int row = 0; row < rows; row++)
        visit(&held[row], line->vectors.data + row * line->vectors.row_stride + at, elements,
              bytes);
}

INLINE void visit_line(const LinePass *given, int rows, F32 *held, Visit visit)
{
    const LinePass line = *given;
    const char *ahead = line.ahead;
    int64_t bytes = line.length * (int64_t)sizeof(float);
    int64_t at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES) {
        __builtin_prefetch(ahead);
        ahead += line.ahead_element_bytes * LANE_COUNT(F32);
        visit_part(&line, rows, held, visit, at, VECTOR_BYTES);
    }
    if (at < bytes)
        visit_part(&line, rows, held, visit, at, bytes - at);
}

INLINE float *scalar_of(const LinePass *line, int row)
{
    return (float *)(void *)matrix_at(line->scalars, row, 0).data;
}

INLINE void add_scaled_part(F32 *scalar, char *vector, F32 elements, int64_t bytes)
{
    store_up_to(vector, (Bits)(*scalar * elements + (F32)load_up_to(vector, bytes)), bytes);
}

INLINE void add_scaled_rows(const LinePass *line, int rows)
{
    F32 scalars[MOST_ROWS];
    UNROLLED
    for (int row = 0; row < rows; row++)
        scalars[row] = SPLAT(F32, *scalar_of(line, row));
    visit_line(line, rows, scalars, add_scaled_part);
}

INLINE float sum_of_lanes(F32 x)
{
    if (VECTOR_BYTES > 32)
        x += EXCHANGE_LANES(x, 8);
    if (VECTOR_BYTES > 16)
        x += EXCHANGE_LANES(x, 4);
    x += EXCHANGE_LANES(x, 2);
    x += EXCHANGE_LANES(x, 1);
    return x[0];
}

INLINE void add_dot_part(F32 *sums, char *vector, F32 elements, int64_t bytes)
{
    *sums += elements * (F32)load_up_to(vector, bytes);
}

INLINE void add_dot_rows(const LinePass *line, int rows)
{
    F32 sums[MOST_ROWS] = {0};
    visit_line(line, rows, sums, add_dot_part);
    UNROLLED
    for (int row = 0; row < rows; row++) {
        *scalar_of(line, row) += sum_of_lanes(sums[row]);
    }
}

/* Takes the rows in groups whose sizes are powers of two. */
INLINE void in_groups(LinePass line, void (*visit_rows)(const LinePass *line, int rows))
{
    UNROLLED
    for (int power = MOST_ROWS_LOG2; power >= 0; power--) {
        int rows = 1 << power;
        for (; line.rows >= rows; line.rows -= rows) {
            visit_rows(&line, rows);
            line.vectors = matrix_at(line.vectors, rows, 0);
            line.scalars = matrix_at(line.scalars, rows, 0);
        }
    }
}

static void add_scaled(const LinePass *line)
{
    in_groups(*line, add_scaled_rows);
}

static void add_dot(const LinePass *line)
{
    in_groups(*line, add_dot_rows);
}

void FOR_THIS_ISA(fill_lines)(Kernels *table)
{
    table->add_scaled_line = add_scaled;
    table->add_dot_with_line = add_dot;
}
