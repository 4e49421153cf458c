#ifndef F8_PARALLEL_H
#define F8_PARALLEL_H

// Calls `body` for each part from 0 to `parts` - 1, at most F8_MAX_THREADS, each on its own thread.
// Threads start and end within the call: a pool, like OpenMP's, would not survive a fork.
void f8_parallel_for(int parts, void (*body)(void *context, int part), void *context);

#endif
