#include "compiler/cli/terminal.h"

#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, LINE_WIDTH = 79, REDRAW_MILLISECONDS = 100, ECHO_MILLISECONDS = 50 };

static volatile sig_atomic_t stopping;
static atomic_llong first_signal_at;
static long long drawn_at;
static bool drawn, patient;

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

void terminal_watch(TacitJob *job) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    patient = tacit_ranks(job) > 1;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    tacit_stop_on(job, &stopping);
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
    if (drawn)
        (void)fputs("\r\033[K", stderr);
}
