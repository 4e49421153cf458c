// Finds the targets that this CPU can run, and holds the chosen target and thread count.
#include "runtime.h"

#ifdef F8_X86
#include <cpuid.h>

// The builtin also checks that the operating system saves the vector registers. In older versions
// of Clang it does not know F16C, so `has_f16c` asks the CPU directly.
#define HAS __builtin_cpu_supports
#define HAS_AVX2() (HAS("avx2") && HAS("fma") && has_f16c())
#define HAS_AVX512()                                                                               \
    (HAS_AVX2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))

static bool has_f16c(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C;
}
#endif

#ifdef __STDC_NO_ATOMICS__
#define SHARED volatile // for MSVC, where an aligned volatile access is atomic
#else
#define SHARED _Atomic
#endif

static const f8_target *SHARED current_target = &f8_scalar;
static SHARED int thread_count = 1;

int f8_available_targets(const f8_target **targets) {
    int count = 0;
#define ADD_IF_IT_RUNS(name, test)                                                                 \
    if (test)                                                                                      \
        targets[count++] = &f8_##name;
    F8_TARGETS(ADD_IF_IT_RUNS)
    return count;
}

bool f8_has_slow_l3(void) {
#ifdef F8_X86
    return HAS("avx512f") && __builtin_cpu_is("intel");
#else
    return false;
#endif
}

const f8_target *f8_current_target(void) { return current_target; }
void f8_set_target(const f8_target *target) { current_target = target; }
int f8_thread_count(void) { return thread_count; }
void f8_set_thread_count(int count) { thread_count = count; }
