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

typedef struct {
    void (*body)(void *context, int part);
    void *context;
    int part;
    thread_handle thread;
} worker;

static void work(worker *self) { self->body(self->context, self->part); }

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

void f8_parallel_for(int parts, void (*body)(void *context, int part), void *context) {
    worker workers[F8_MAX_THREADS];
    int started = 0;
    for (; started < parts - 1; started++) {
        workers[started] = (worker){.body = body, .context = context, .part = started};
        if (!start(&workers[started]))
            break;
    }
    // The last part is the caller's, and so is any for which no thread could be had.
    for (int part = started; part < parts; part++)
        body(context, part);
    for (int part = 0; part < started; part++)
        join(&workers[part]);
}
