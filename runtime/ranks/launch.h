/* Finding the other processes that mpirun or srun started. */
#ifndef TACIT_RANKS_LAUNCH_H
#define TACIT_RANKS_LAUNCH_H

#include "runtime/ranks/ranks.h"

#include <stdint.h>

/* This process's number among several that a launcher started; else, or if TACIT_MPI is 0, -1. */
int launch_rank(void);
/* Joins the others until the context is destroyed, and cuts its threads to this rank's part of the cores.
 * Returns NULL if they have different commands, as each is then a run of its own. Their `arithmetic`, which
 * names whatever decides the last bits of a result, must be the same. */
Ranks *launch_join(Context *context, uint64_t command, const char *arithmetic);

#endif
