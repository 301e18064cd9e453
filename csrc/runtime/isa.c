#include "runtime/isa.h"

#include <stdatomic.h>

static _Atomic pt_isa widest_allowed = PT_AVX512;

pt_isa pt_best_isa(void) {
#ifdef PT_X86
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
        !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("popcnt"))
        return PT_BASELINE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512vpopcntdq"))
        return PT_AVX2;
    return PT_AVX512;
#else
    return PT_BASELINE;
#endif
}

void pt_limit_isa(pt_isa widest) {
    widest_allowed = widest;
}

pt_isa pt_chosen_isa(void) {
    pt_isa best = pt_best_isa(), allowed = widest_allowed;
    return best < allowed ? best : allowed;
}
