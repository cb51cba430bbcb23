/* What happens around a long job: the progress bar, and stopping on a signal. */
#ifndef TACIT_CLI_TERMINAL_H
#define TACIT_CLI_TERMINAL_H

#include <tacit.h>

/* Shows the job's progress if standard error is a terminal. The first SIGINT or SIGTERM stops the job, and
 * the second ends a program that is not one of several ranks. So does a job that `tacit_overdue` gives up on.
 */
void terminal_watch(TacitJob *job);
/* Drops all that the program prints from now on, as only one rank speaks. */
void terminal_silence(void);
/* Ends the watch, and erases the progress bar if there is one. */
void terminal_clear(void);

#endif
