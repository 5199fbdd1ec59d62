#include <string.h>

#include "tests/support/run.h"
#include "tests/support/source.h"
#include "tests/support/suite.h"

#define FENCE "```json"

START_TEST(the_first_example_trains)
{
    Arena arena = {0};
    char *rest = strstr(file_text(&arena, "docs/documents.md"), FENCE) + strlen(FENCE);
    Model *model = model_compile(strsep(&rest, "`"), NULL);
    model_run(model,
              "{'x': [[1,0,0], [0,1,0], [0,0,1], [1,1,0], [0,1,1], [1,0,1], [1,1,1], [0,0,0]],"
              " 'target': [1, 2, 3, 3, 5, 4, 6, 0]}",
              &(RunOptions){.steps = 400, .keeps_last = true});
    assert_tensor(model_variable(model, "w"), "[1, 2, 3]", 1e-4);
    model_free(model);
    arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_first_example_trains);
}
