#include "runtime/support/deadline.h"

#include <math.h>
#include <omp.h>
#include <time.h>

/* In seconds: what a fit that is out of time has to reach its first point, and an evaluation to end. */
static const double STARTING_GRACE = 1.5, EVALUATION_GRACE = 0.5;
/* The results get this share of the time, less what they get after it anyway. */
static const double RESULTS_SHARE = 0.1, RESULTS_GRACE = 1, MOST_RESERVE = 60;

void deadline_limit(Deadline *deadline, double began, double seconds) {
    deadline->at = seconds > 0 ? began + seconds : 0;
    deadline->search_ends =
        deadline->at - fmin(fmax(RESULTS_SHARE * seconds - RESULTS_GRACE, 0), MOST_RESERVE);
}

static StopReason reason_at(const Deadline *deadline, double at) {
    if (deadline->flag && *deadline->flag)
        return STOP_SIGNAL;
    return deadline->at > 0 && omp_get_wtime() >= at ? STOP_TIME : STOP_CONVERGED;
}

StopReason deadline_reason(const Deadline *deadline) { return reason_at(deadline, deadline->at); }

static double processor_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double deadline_lateness(Deadline *deadline) {
    if (!deadline_reason(deadline))
        return -1;
    double now = omp_get_wtime();
    if (deadline->since == 0) {
        double since = deadline->at > 0 ? fmin(deadline->at, now) : now;
        deadline->cpu_then = processor_seconds() - (now - since);
        deadline->since = since;
    }
    double late = fmax(now - deadline->since, 0);
    return (late + fmin(late, fmax(processor_seconds() - deadline->cpu_then, 0))) / 2;
}

static double grace_of(const Deadline *deadline) {
    if (deadline->sheltered)
        return deadline->trying ? deadline->search_late + EVALUATION_GRACE : INFINITY;
    return deadline->saves && deadline_reason(deadline) == STOP_TIME ? STARTING_GRACE : deadline->grace;
}

/* Reading the processor's clock is a system call, and the wall's bounds it. */
bool deadline_check(Deadline *deadline) {
    if (!deadline_reason(deadline))
        return false;
    if (deadline->since == 0)
        deadline_lateness(deadline);
    double grace = grace_of(deadline);
    if (omp_get_wtime() - deadline->since < grace || (!deadline->cut && deadline_lateness(deadline) < grace))
        return false;
    return deadline->cut = true;
}

bool deadline_presses(Deadline *deadline) {
    return deadline->sheltered && deadline_lateness(deadline) > deadline->search_late + EVALUATION_GRACE;
}

bool deadline_is_missed(Deadline *deadline) {
    const double patience = 0.5;
    return deadline_lateness(deadline) > grace_of(deadline) + patience && !deadline->sheltered &&
           !deadline->holds;
}

StopReason deadline_for_search(Deadline *deadline) {
    if (!deadline->sheltered) {
        if (!deadline->saves || deadline->cut)
            return deadline_cuts(deadline) ? deadline_reason(deadline) : STOP_CONVERGED;
        deadline->search_late = fmax(deadline_lateness(deadline), 0);
        deadline->sheltered = true;
    }
    return reason_at(deadline, deadline->search_ends);
}
