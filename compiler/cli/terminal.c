#include "compiler/cli/terminal.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, LINE_WIDTH = 79, REDRAW_MILLISECONDS = 100, ECHO_MILLISECONDS = 50 };

static volatile sig_atomic_t stopping;
static atomic_llong first_signal_at;
static long long drawn_at;
static bool drawn, patient;
static TacitJob *watched; /* or NULL */
static pthread_mutex_t watching = PTHREAD_MUTEX_INITIALIZER;

static long long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* `timeout` and batch schedulers signal both a process and its group. That echo is not a second request. Nor
 * is any on a rank, which may be signalled by the scheduler and later by mpirun. */
static void on_signal(int number) {
    long long now = milliseconds(), first = 0;
    stopping = 1;
    if (!patient && !atomic_compare_exchange_strong(&first_signal_at, &first, now) &&
        now - first > ECHO_MILLISECONDS) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    }
}

static void draw(void *listener, double fraction, long iteration, double objective, double chance,
                 const char *detail) {
    (void)listener;
    if (milliseconds() - drawn_at < REDRAW_MILLISECONDS)
        return;
    drawn_at = milliseconds();
    drawn = true;
    fraction = fmin(fmax(fraction, 0), 1);
    int filled = (int)(fraction * BAR_WIDTH);
    char best[96] = "";
    if (isfinite(objective) && chance < 0)
        (void)snprintf(best, sizeof best, "  step %ld  score %.3f  chance %.3f", iteration, objective,
                       chance);
    else if (isfinite(objective))
        (void)snprintf(best, sizeof best, "  step %ld  objective %.8g", iteration, objective);
    if (detail) /* in place of the bar, and cut so that the line never wraps */
        (void)fprintf(stderr, "\r%3.0f%%%s  %.*s\033[K", 100 * fraction, best,
                      LINE_WIDTH - 6 - (int)strlen(best), detail);
    else
        (void)fprintf(stderr, "\r[%.*s%*s] %3.0f%%%s\033[K", filled, "####################",
                      BAR_WIDTH - filled, "", 100 * fraction, best);
}

static void *end_if_overdue(void *unused) {
    (void)unused;
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = REDRAW_MILLISECONDS * 1000000L}, NULL);
        pthread_mutex_lock(&watching);
        const char *message = watched ? tacit_overdue(watched) : NULL;
        if (message) {
            (void)dprintf(STDERR_FILENO, "%serror: %s\n", drawn ? "\r\033[K" : "", message);
            _Exit(TACIT_BAD_INPUT);
        }
        pthread_mutex_unlock(&watching);
    }
}

static void start_watchdog(TacitJob *job) {
    enum { STACK_BYTES = 1 << 18 };
    pthread_attr_t attributes;
    pthread_t thread;
    watched = job;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_create(&thread, &attributes, end_if_overdue, NULL);
    pthread_attr_destroy(&attributes);
}

void terminal_watch(TacitJob *job) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    patient = tacit_ranks(job) > 1;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    tacit_stop_on(job, &stopping);
    if (!patient) /* ranks must leave together */
        start_watchdog(job);
    drawn_at = milliseconds();
    if (isatty(STDERR_FILENO))
        tacit_on_progress(job, draw, NULL);
}

/* Only the streams are replaced, so that MPI can still write to the descriptors. */
void terminal_silence(void) {
    FILE *nowhere = fopen("/dev/null", "w");
    if (nowhere)
        stdout = stderr = nowhere;
}

void terminal_clear(void) {
    pthread_mutex_lock(&watching);
    watched = NULL;
    pthread_mutex_unlock(&watching);
    if (drawn)
        (void)fputs("\r\033[K", stderr);
}
