/* Counting spikes in bins. A bin in which a unit was not watched throughout is missing, and not silent. */
#ifndef TACIT_IO_SPIKES_H
#define TACIT_IO_SPIKES_H

#include "runtime/io/view.h"

/* Stretches of time, in any order. There may be none. */
typedef struct {
    const char *name;
    long count;
    const double *starts, *stops;
    const long *units;  /* whose each is, which never falls; or NULL */
    const char **names; /* or NULL */
} Intervals;

/* A unit with spikes but no observed intervals was watched throughout. */
typedef struct Session {
    Intervals observed, invalid, trials;
} Session;

/* The label of each spike, as a number into `names`. */
typedef struct {
    const long *codes; /* NULL if there is one, with no name */
    const char **names;
    long count;
} Grouping;

typedef struct {
    const char *source;
    View times;
    Grouping units;
    Grouping trials;        /* each runs from its first spike to its last */
    const Session *session; /* or NULL */
    bool by_trial;          /* of the session, with bins and times that begin at each one's start */
} Spikes;

/* Units by bins, with runs along the bins. */
View spikes_count(Context *context, const Spikes *spikes, double width);

#endif
