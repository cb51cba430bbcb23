/* The ticks of an axis of dates, at round times in UTC. */
#ifndef TACIT_FIGURE_CALENDAR_H
#define TACIT_FIGURE_CALENDAR_H

#include "runtime/figure/chart.h"

typedef struct {
    Ticks ticks;
    const char **labels;
} Calendar;

/* `days` count from 1970, and `room` is the axis's length in heights of its text. There are no ticks if the
 * span is under a second, or beyond the years that dates are written in. */
Calendar calendar_divide(Context *context, Range days, double room, bool horizontal);

#endif
