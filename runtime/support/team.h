/* How many threads a short parallel loop should use just now.
 *
 * Such a loop ends when its last thread does, so where other programs take the cores, each loop waits for a
 * turn on all of them and a team is many times slower than one thread. A team that keeps losing its cores
 * therefore shrinks to those that it gets, and tries its full size again later. No result depends on it. */
#ifndef TACIT_SUPPORT_TEAM_H
#define TACIT_SUPPORT_TEAM_H

typedef struct {
    double seconds;
    double waited; /* the seconds for which the process's threads were ready and had no core, in all */
} Usage;

typedef struct {
    Usage last;
    int most;       /* threads; 0 for no limit */
    int strikes;    /* spells in a row that were crowded */
    double rest;    /* the seconds for which it last shrank */
    double regrows; /* when the limit ends */
} Team;

/* Takes in the spell since the last call, in which `wanted` threads were asked for. */
void team_judge(Team *team, Usage now, int wanted);

/* These two keep a team for each calling thread. Reviews are cheap, and belong between parallel loops. */
void team_review(int wanted);
int team_size(int wanted);

#endif
