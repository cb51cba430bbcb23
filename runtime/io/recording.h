/* Recordings: spike times become counts in bins, and trials are laid end to end. The result brings the time
 * and the trial of each position with it, for the model's variables that nothing else supplies. */
#ifndef TACIT_IO_RECORDING_H
#define TACIT_IO_RECORDING_H

#include "runtime/io/supply.h"

/* Reads FILE:TIMES,UNITS or FILE:TIMES,UNITS,TRIALS into counts, units by bins. Returns false if the source
 * does not have that form. */
bool recording_read_spikes(Context *context, const DataRequest *request, const char *source, Supply *supply);
/* Once every supply has been found: bins this one and lays out its trials, as far as it needs. */
void recording_arrange(Context *context, const DataRequest *request, const Supply *supplies, long count,
                       Supply *supply);
/* Once every supply has its variable's rank: gives times, trials and facts about trials to the vectors along
 * this one. */
void recording_share(Context *context, Supply *supplies, long count, const Supply *supply);

#endif
