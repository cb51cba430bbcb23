/* When the work of a context must stop: at a time, or once its caller sets a flag.
 *
 * Work that has nothing to lose is cut at once: long loops end early, and `context_poll` fails. From its
 * search's first point on, a fit is sheltered, and nothing is cut but what asks to be: an evaluation that
 * the search can reject (`program_try`), and a result that the fit can be saved without (`context_try`).
 * Whatever was computed since a cut is meaningless. Any thread may poll. */
#ifndef TACIT_SUPPORT_DEADLINE_H
#define TACIT_SUPPORT_DEADLINE_H

#include <signal.h>
#include <stdbool.h>

typedef enum { STOP_CONVERGED, STOP_STEPS, STOP_TIME, STOP_SIGNAL } StopReason;

typedef struct {
    const volatile sig_atomic_t *flag; /* or NULL */
    double at;                         /* by omp_get_wtime; 0 for no limit */
    double search_ends;                /* a little earlier, to leave time for the results */
    bool saves;                        /* the next search is that of a fit which is to be saved */
    double grace;                      /* how late work may be before it is cut, in seconds */
    _Atomic double search_late;        /* how late the search began, and then how late it ended */
    _Atomic bool sheltered, cut;
    _Atomic bool holds;             /* there is a fit to lose, though this work can be cut */
    _Atomic int trying;             /* evaluations in progress that may be cut in spite of the shelter */
    _Atomic double since, cpu_then; /* the two clocks when the stop came; 0 until then */
} Deadline;

/* Sets the limit to `seconds` after `began`, or to none if that is 0. */
void deadline_limit(Deadline *deadline, double began, double seconds);
/* STOP_CONVERGED until the flag is set or the time has come. */
StopReason deadline_reason(const Deadline *deadline);
/* The seconds since then, or a negative number. Time spent waiting for a core counts half. */
double deadline_lateness(Deadline *deadline);
/* Whether a sheltered search should make do with what an inner iteration has reached. */
bool deadline_presses(Deadline *deadline);
/* Whether work that has nothing to lose is still going well after it was to be cut. */
bool deadline_is_missed(Deadline *deadline);
/* Why a search should end now. The first call shelters a fit that is to be saved. */
StopReason deadline_for_search(Deadline *deadline);

bool deadline_check(Deadline *deadline);
/* Whether a loop should leave the rest of its work undone. The deadline may be NULL. */
static inline bool deadline_cuts(Deadline *deadline) {
    return deadline && (deadline->at > 0 || (deadline->flag && *deadline->flag)) && deadline_check(deadline);
}

#endif
