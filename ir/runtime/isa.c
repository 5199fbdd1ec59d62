/* Chooses among the builds of the kernels. */
#include <pthread.h>

#include "ir/runtime/kernels.h"
#include "ir/runtime/kernels/table.h"

static Kernels tables[ISA_COUNT];

Isa isa_best(void)
{
#ifdef __x86_64__
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd");
    if (has_avx2)
        return has_avx512 ? ISA_AVX512 : ISA_AVX2;
#endif
    return ISA_BASELINE;
}

const char *isa_name(Isa isa)
{
    static const char *const names[ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

static void fill_tables(void)
{
    fill_kernels_baseline(&tables[ISA_BASELINE]);
#ifdef __x86_64__
    if (isa_best() >= ISA_AVX2)
        fill_kernels_avx2(&tables[ISA_AVX2]);
    if (isa_best() >= ISA_AVX512)
        fill_kernels_avx512(&tables[ISA_AVX512]);
#endif
}

const Kernels *kernels_for(Isa isa)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    return &tables[isa];
}
