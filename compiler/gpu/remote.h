/* The memory for runs of a function on the card, and its tasks recorded as one tape.
 *
 * Data go to the card once, and are shared by all the remotes of a graph. A run copies only its inputs and
 * outputs. */
#ifndef TACIT_GPU_REMOTE_H
#define TACIT_GPU_REMOTE_H

#include "compiler/gpu/offload.h"

typedef struct Remote Remote;

/* Fails if there is no card, or too little memory on it. */
Remote *remote_create(Offload *offload, int threads);
void remote_release(Remote *remote);
/* After a fault of the card, which `card_check` reports, the outputs are NaN. */
void remote_run(const Remote *remote, const double *const *inputs, double *const *outputs);

#endif
