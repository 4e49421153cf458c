// Shares work among threads, with POSIX threads or those of Windows.
#include "parallel.h"

#include "runtime.h"
#include "sizes.h"

#ifdef _WIN32
#include <process.h>
#include <windows.h>
typedef HANDLE thread_handle;
typedef volatile LONG counter;
#define TAKE_NEXT(counter) (InterlockedIncrement(counter) - 1)
#else
#include <pthread.h>
#include <stdatomic.h>
typedef pthread_t thread_handle;
typedef atomic_long counter;
#define TAKE_NEXT(counter) atomic_fetch_add(counter, 1)
#endif

enum { BYTES_PER_THREAD = 4 << 20 };

int f8_threads_for(size_t bytes) {
    size_t worthwhile = bytes / BYTES_PER_THREAD, allowed = f8_thread_count();
    return worthwhile < 2 ? 1 : (int)(worthwhile < allowed ? worthwhile : allowed);
}

typedef struct {
    f8_body *body;
    void *context;
    size_t count, grain, threads;
    counter ranges_taken;
} shared_work;

typedef struct {
    shared_work *shared;
    int number;
    unsigned status;
    thread_handle thread;
} worker;

// Threads start late and may run at different speeds, so each takes the next range when it is free.
// The ranges shrink as the work goes on: long ones keep threads off each other's pages, and short
// ones let them finish together. Every thread works out the same ranges, so they share only a
// counter.
static void work(worker *self) {
    shared_work *shared = self->shared;
    size_t begin = 0, shortest = shared->count / (32 * shared->threads);
    for (long range = 0, mine = TAKE_NEXT(&shared->ranges_taken); begin < shared->count; range++) {
        size_t length = larger((shared->count - begin) / (2 * shared->threads), shortest);
        size_t end = smaller(begin + (length / shared->grain + 1) * shared->grain, shared->count);
        if (range == mine) {
            self->status |= shared->body(shared->context, self->number, begin, end);
            mine = TAKE_NEXT(&shared->ranges_taken);
        }
        begin = end;
    }
}

#ifdef _WIN32
static unsigned __stdcall thread_main(void *self) {
    work(self);
    return 0;
}
static bool start(worker *self) {
    self->thread = (HANDLE)_beginthreadex(NULL, 0, thread_main, self, 0, NULL);
    return self->thread != NULL;
}
static void join(worker *self) {
    WaitForSingleObject(self->thread, INFINITE);
    CloseHandle(self->thread);
}
#else
static void *thread_main(void *self) {
    work(self);
    return NULL;
}
static bool start(worker *self) { return !pthread_create(&self->thread, NULL, thread_main, self); }
static void join(worker *self) { pthread_join(self->thread, NULL); }
#endif

unsigned f8_parallel_for(int threads, size_t count, size_t grain, f8_body *body, void *context) {
    threads = (int)smaller(threads, pieces_of(count, grain));
    if (threads < 2)
        return body(context, 0, 0, count);
    shared_work shared = {body, context, count, grain, .threads = (size_t)threads};
    worker workers[F8_MAX_THREADS];
    int started = 0;
    for (; started < threads - 1; started++) {
        workers[started] = (worker){.shared = &shared, .number = started};
        if (!start(&workers[started]))
            break;
    }
    worker caller = {.shared = &shared, .number = started};
    work(&caller);
    for (int i = 0; i < started; i++) {
        join(&workers[i]);
        caller.status |= workers[i].status;
    }
    return caller.status;
}
