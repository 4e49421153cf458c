// A loop whose ranges run on several threads.
#ifndef F8_PARALLEL_H
#define F8_PARALLEL_H

#include <stddef.h>

// Returns how many threads are worth starting for work that reads and writes this many bytes.
int f8_threads_for(size_t bytes);

// Does the items from `begin` to `end`, and returns a status. Threads are numbered from 0.
typedef unsigned f8_body(void *context, int thread, size_t begin, size_t end);

// Calls `body` on ranges that cover `count` items, on at most F8_MAX_THREADS threads, and returns
// the union of their statuses. Each range begins at a multiple of `grain`. Threads start and end
// within the call: a pool, like OpenMP's, would not survive a fork.
unsigned f8_parallel_for(int threads, size_t count, size_t grain, f8_body *body, void *context);

#endif
