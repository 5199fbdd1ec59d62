/* The strided copy of each instruction set, against one that moves an element at a time. */
#include <stdlib.h>
#include <string.h>

#include "ir/runtime/kernels.h"
#include "tests/support/suite.h"

enum {
    LONGEST_SIDE = 35 /* Past two vectors of the most lanes. */
};

/* Strides in elements. The storage ends with the last element, for the sanitizer's sake. */
typedef struct Layout {
    int64_t row_step;
    int64_t column_step;
} Layout;

static size_t extent_of(Layout layout, int rows, int columns, int size)
{
    return (size_t)(((rows - 1) * layout.row_step + (columns - 1) * layout.column_step + 1) * size);
}

static Matrix matrix_of(char *data, Layout layout, int size)
{
    return (Matrix){data, layout.row_step * size, layout.column_step * size};
}

static void check_copy(Isa isa, Layout to, Layout from, int rows, int columns, int size)
{
    size_t source_bytes = extent_of(from, rows, columns, size);
    size_t target_bytes = extent_of(to, rows, columns, size);
    Matrix in = matrix_of(malloc(source_bytes), from, size);
    Matrix out = matrix_of(calloc(target_bytes, 1), to, size);
    Matrix expected = matrix_of(calloc(target_bytes, 1), to, size);
    for (size_t i = 0; i < source_bytes; i++)
        in.data[i] = (char)((uint32_t)(i * i + 1) * 2654435761U >> 24);
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < columns; column++)
            memcpy(matrix_at(expected, row, column).data, matrix_at(in, row, column).data,
                   (size_t)size);
    }

    call_unary(kernels_for(isa)->copy[size], out, in, rows, columns);
    if (memcmp(out.data, expected.data, target_bytes) != 0)
        ck_abort_msg("%s: %d by %d elements of %d bytes differ", isa_name(isa), rows, columns,
                     size);
    free(in.data);
    free(out.data);
    free(expected.data);
}

static void check_layouts(Isa isa, int rows, int columns, int size)
{
    const Layout layouts[] = {{columns, 1}, {columns + 3, 1}, {1, rows}, {1, rows + 2}};
    for (int to = 0; to < COUNT_OF(layouts); to++) {
        for (int from = 0; from < COUNT_OF(layouts); from++)
            check_copy(isa, layouts[to], layouts[from], rows, columns, size);
    }
}

START_TEST(every_small_matrix_is_copied_and_its_gaps_are_kept)
{
    for (int size = 1; size <= LARGEST_ELEMENT_BYTES; size *= 2) {
        for (int rows = 1; rows <= LONGEST_SIDE; rows++) {
            for (int columns = 1; columns <= LONGEST_SIDE; columns++)
                check_layouts(_i, rows, columns, size);
        }
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_small_matrix_is_copied_and_its_gaps_are_kept, 0,
                        (int)isa_best() + 1);
}
