#include "runtime/support/team.h"

#include "runtime/support/context.h"
#include "runtime/support/memory.h"

#include <glob.h>
#include <math.h>
#include <omp.h>

enum { STRIKES = 2, THREADS_IN_SPELL = 16 }; /* more threads take longer to look up */
static const double SPELL = 0.04, FIRST_REST = 0.25, LONGEST_REST = 8; /* seconds */
static const double SPARED_CORES = 0.4; /* what a team may lose and keep its size */

static _Thread_local Team own_team;

static int size_of(const Team *team, int wanted) { return team->most ? MIN(team->most, wanted) : wanted; }

void team_judge(Team *team, Usage now, int wanted) {
    double lost = ceil((now.waited - team->last.waited) / (now.seconds - team->last.seconds) - SPARED_CORES);
    int size = size_of(team, wanted);
    team->last = now;
    team->strikes = lost > 0 && size > 1 ? team->strikes + 1 : 0;
    if (team->strikes >= STRIKES) {
        bool again = now.seconds < team->regrows + team->rest;
        team->rest = again ? fmin(2 * team->rest, LONGEST_REST) : FIRST_REST;
        team->regrows = now.seconds + team->rest;
        team->most = (int)fmax(1, size - lost);
        team->strikes = 0;
    } else if (now.seconds > team->regrows) {
        team->most = 0;
    }
}

/* Linux gives each thread's nanoseconds on a core, and then those in the queue for one. */
static double seconds_waited(void) {
    glob_t paths;
    double waited = 0;
    if (glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &paths) == 0)
        for (size_t i = 0; i < paths.gl_pathc; i++) {
            double own = system_file_number(paths.gl_pathv[i], 1);
            waited += isfinite(own) ? own / 1e9 : 0;
        }
    globfree(&paths);
    return waited;
}

void team_review(int wanted) {
    double seconds = omp_get_wtime();
    if (seconds >= own_team.last.seconds + SPELL * MAX(1, wanted / THREADS_IN_SPELL))
        team_judge(&own_team, (Usage){seconds, seconds_waited()}, wanted);
}

int team_size(int wanted) { return size_of(&own_team, wanted); }
