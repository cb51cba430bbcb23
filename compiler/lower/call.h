/* A statement that calls a routine, made ready but for its addresses. */
#ifndef TACIT_LOWER_CALL_H
#define TACIT_LOWER_CALL_H

#include "compiler/lower/schedule.h"

typedef struct Call Call;

/* For one thread's runs. The routine may use `threads` unless its group is shared out. */
Call *call_prepare(const Schedule *schedule, const Statement *statement, int threads, Deadline *deadline);
/* Of its memory, what a run is unlikely to touch. */
double call_spare_bytes(const Call *call);
void call_release(Context *context, const Call *call);
/* `begin` and `end` are those of the tile, if the statement is tiled. */
/* Returns false if the deadline cut it. */
bool call_run(Call *call, double *const *slots, long begin, long end);

#endif
