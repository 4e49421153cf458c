#include "runtime.h"

#ifdef F8_X86
#include <cpuid.h>
#endif

#ifdef __STDC_NO_ATOMICS__
#define SHARED volatile // MSVC, where aligned volatile access is atomic
#else
#define SHARED _Atomic
#endif

static const f8_target *SHARED current_target = &f8_scalar;
static SHARED int thread_count = 1;

int f8_available_targets(const f8_target **targets) {
    int count = 0;
    targets[count++] = &f8_scalar;
#if defined(F8_X86)
    // The builtin also checks that the system saves the registers, but older Clang's lacks F16C.
    unsigned eax, ebx, ecx, edx;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_F16C)
        targets[count++] = &f8_avx2;
    // Short jobs on avx512 run on avx2.
    if (count == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        targets[count++] = &f8_avx512;
#elif defined(F8_ARM)
    targets[count++] = &f8_neon;
#endif
    return count;
}

const f8_target *f8_current_target(void) { return current_target; }
void f8_set_target(const f8_target *target) { current_target = target; }
int f8_thread_count(void) { return thread_count; }
void f8_set_thread_count(int count) { thread_count = count; }
