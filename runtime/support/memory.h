/* The memory that this process may use, and how much of it the contexts hold.
 *
 * The system grants memory that it does not have, and kills the process that touches it. So every context
 * claims its blocks here first, and whatever would pass the limit is refused while it is still untouched. */
#ifndef TACIT_SUPPORT_MEMORY_H
#define TACIT_SUPPORT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* In bytes: the least of the machine's memory, the control group's limit, and what `ulimit -v` or `-d`
 * leaves beside the libraries and threads. It is found once. */
double memory_limit(void);
/* The limit, less what is claimed. */
double memory_left(void);
/* As many threads as a `ulimit` has room for; INT_MAX without one. */
int memory_most_threads(void);

/* The bytes that the system counts as this process's; 0 where it does not say. */
typedef struct {
    double now, peak;
} Resident;
Resident memory_resident(void);

/* False, with nothing claimed, if that would pass the limit by more than `grace`. */
bool memory_claim(size_t bytes, size_t grace);
void memory_return(size_t bytes);

/* The tightest limit on the groups that the file `membership` lists, or on those above them, with the
 * controllers mounted at `root`. Infinite if there is none. */
double memory_group_limit(const char *membership, const char *root);

/* The number at some place in a file's first line. Infinite if there is none, as in a limit of "max". */
double system_file_number(const char *path, int place);

#endif
