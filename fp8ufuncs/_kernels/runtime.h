// Which target runs the kernels, and on how many threads.
#ifndef F8_RUNTIME_H
#define F8_RUNTIME_H

#include "kernels.h"

#define F8_PLUS_ONE(name, test) +1
enum { F8_MAX_TARGETS = F8_TARGETS(F8_PLUS_ONE), F8_MAX_THREADS = 256 };

// Fills `targets` with those that this CPU can run, slowest first, and returns their number.
int f8_available_targets(const f8_target **targets);

// Whether one core reads the L3 cache little faster than memory, as on Intel's server CPUs.
bool f8_has_slow_l3(void);

// A job reads each setting once, so they may change while other threads run jobs.
const f8_target *f8_current_target(void);
void f8_set_target(const f8_target *target);
int f8_thread_count(void);
void f8_set_thread_count(int count);

#endif
