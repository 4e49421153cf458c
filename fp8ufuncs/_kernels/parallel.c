#include "parallel.h"

#include "runtime.h"

#ifdef _WIN32
#include <process.h>
#include <windows.h>
typedef HANDLE thread_handle;
#else
#include <pthread.h>
typedef pthread_t thread_handle;
#endif

enum { BYTES_PER_THREAD = 4 << 20 };

int f8_threads_for(size_t bytes) {
    size_t worthwhile = bytes / BYTES_PER_THREAD, allowed = f8_thread_count();
    return worthwhile < 2 ? 1 : (int)(worthwhile < allowed ? worthwhile : allowed);
}

typedef struct {
    unsigned (*body)(void *context, int part);
    void *context;
    int part;
    unsigned status;
    thread_handle thread;
} worker;

static void work(worker *self) { self->status = self->body(self->context, self->part); }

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

unsigned f8_parallel_for(int parts, unsigned (*body)(void *context, int part), void *context) {
    worker workers[F8_MAX_THREADS];
    int started = 0;
    for (; started < parts - 1; started++) {
        workers[started] = (worker){.body = body, .context = context, .part = started};
        if (!start(&workers[started]))
            break;
    }
    unsigned status = 0;
    // The last part is the caller's, and so is any for which no thread could be had.
    for (int part = started; part < parts; part++)
        status |= body(context, part);
    for (int part = 0; part < started; part++) {
        join(&workers[part]);
        status |= workers[part].status;
    }
    return status;
}
