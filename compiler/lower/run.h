/* Runs a schedule whose kernels have been compiled. */
#ifndef TACIT_LOWER_RUN_H
#define TACIT_LOWER_RUN_H

#include "compiler/lower/program.h"
#include "compiler/lower/split.h"

/* The number of threads, of those offered, that some group can use. */
int schedule_workers(const Schedule *schedule, int threads);
double schedule_flops(const Schedule *schedule);
double schedule_bytes(const Schedule *schedule, int workers);
/* `code` is indexed by each statement's `code`. `split` is NULL if this process is to run all of it. */
Workspace *workspace_create(const Schedule *schedule, const KernelCode *code, int threads,
                            const Split *split);

#endif
