/* Tensors as JSON, in a run request or as variables. */
#include "tests/fuzz/fuzz.h"

void fuzz_one(const void *bytes, size_t size)
{
    run_model((Body){ENCODING_JSON, bytes, size});
}
