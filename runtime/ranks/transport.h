/* All of MPI. It is loaded only under a launcher, and is called only by the thread that opened it.
 *
 * A call that fails ends the whole run with MPI's own message. */
#ifndef TACIT_RANKS_TRANSPORT_H
#define TACIT_RANKS_TRANSPORT_H

#include <stddef.h>

enum { EVERY_RANK = -1 };

/* Returns NULL, or else what went wrong. A process can open it once. */
const char *transport_open(int *rank, int *count);
void transport_close(void);
/* Replaces each number by its maximum over the ranks. A long wait for the others takes no processor time. */
void transport_maximum(long *numbers, int count);
void transport_broadcast(int from, void *memory, size_t bytes);
/* Between two ranks only. */
void transport_send(int to, const void *memory, size_t bytes);
void transport_receive(int from, void *memory, size_t bytes);
/* Rank r has `counts[r]` items from `firsts[r]` on, and the rank `to`, or EVERY_RANK, gets the others. */
void transport_gather(int to, void *items, int item_bytes, const int *firsts, const int *counts);

#endif
