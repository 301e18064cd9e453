#include "runtime/isa.h"

#include <stdatomic.h>

static _Atomic pt_isa widest_allowed = PT_AVX512;

pt_isa pt_best_isa(void) {
#ifdef PT_X86
    if (!PT_CPU_HAS("avx2") || !PT_CPU_HAS("bmi") || !PT_CPU_HAS("bmi2") || !PT_CPU_HAS("popcnt"))
        return PT_BASELINE;
    if (!PT_CPU_HAS("avx512f") || !PT_CPU_HAS("avx512bw") || !PT_CPU_HAS("avx512dq") ||
        !PT_CPU_HAS("avx512vl") || !PT_CPU_HAS("avx512vpopcntdq"))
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
