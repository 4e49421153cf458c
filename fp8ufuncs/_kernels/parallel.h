#ifndef F8_PARALLEL_H
#define F8_PARALLEL_H

#include <stddef.h>

// How many threads repay starting them, for work that reads and writes this many bytes.
int f8_threads_for(size_t bytes);

// Calls `body` for each part from 0 to `parts` - 1, at most F8_MAX_THREADS, each on its own thread,
// and returns the union of their statuses.
// Threads start and end within the call: a pool, like OpenMP's, would not survive a fork.
unsigned f8_parallel_for(int parts, unsigned (*body)(void *context, int part), void *context);

#endif
