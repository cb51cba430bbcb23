/* The separate modes of a density, and jumps between them.
 *
 * A chain seldom crosses a valley, and chains on either side of one cannot weigh the two. So each mode gets a
 * normal approximation, and a Metropolis move takes a point to the like place in another's. */
#ifndef TACIT_SAMPLE_MODES_H
#define TACIT_SAMPLE_MODES_H

#include "runtime/fit/target.h"
#include "runtime/support/random.h"

enum { MOST_SCOUTED = 64 }; /* coordinates; beyond, a joint mode says little of where the mass is */

typedef struct {
    double *centre;
    double *root; /* the lower Cholesky factor of minus the Hessian */
    double value, log_volume;
} Mode;

typedef struct {
    long size;
    LIST(Mode) list; /* the one with the most mass is first */
} Modes;

typedef struct {
    const Target *target;
    const double *home; /* a point where the density is thought to be high */
    void *self;
    void (*start)(void *self, long number, double *point); /* far from home */
    /* Whether two points differ only in labels that mean nothing. */
    bool (*relabels)(void *self, const double *point, const double *other);
} Scouting;

/* Climbs from home and from starts afar. There are no modes unless one with any mass lies away from home. */
Modes modes_find(Context *context, const Scouting *scouting);
void modes_draw(const Modes *modes, long which, Random *random, double *point);
/* Moves a point into another mode, and returns the move's log odds, which are -INFINITY if it has no reverse.
 */
double modes_jump(const Modes *modes, Random *random, double *point);

#endif
