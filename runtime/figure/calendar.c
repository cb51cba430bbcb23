#include "runtime/figure/calendar.h"

#include "runtime/io/cell.h"

#include <math.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 3600, DAY = SECONDS_A_DAY, MONTH = 2629746, YEAR = 12 * MONTH };
enum { MOST_TICKS = 8, MOST_DAYS = 3000000 };

/* Each pattern gives a tick's label. `opening` is for the first tick and for midnights. */
static const struct {
    long seconds;
    int multiples[10];
    const char *pattern, *opening;
    double width; /* that a label needs, in heights of its text */
} units[] = {{1, {1, 2, 5, 10, 15, 30}, "%H:%M:%S", "%m-%d %H:%M:%S", 8},
             {MINUTE, {1, 2, 5, 10, 15, 30}, "%H:%M", "%m-%d %H:%M", 6.5},
             {HOUR, {1, 2, 3, 6, 12}, "%H:%M", "%m-%d %H:%M", 6.5},
             {DAY, {1, 2, 4, 7, 14}, "%Y-%m-%d", NULL, 7.5},
             {MONTH, {1, 2, 3, 6}, "%Y-%m", NULL, 5.5},
             {YEAR, {1, 2, 5, 10, 20, 50, 100, 500, 2000, 5000}, "%Y", NULL, 4}};

/* Months are counted from January of the year 0. */
static double month_start(long month) {
    return (double)timegm(&(struct tm){.tm_year = -1900, .tm_mon = (int)month, .tm_mday = 1}) / DAY;
}

static Ticks ticks_at(Context *context, Range days, long step) {
    bool by_month = step >= MONTH;
    Ticks ticks = {0};
    double origin = by_month ? month_start(0) : 0;
    for (long i = (long)floor((days.low - origin) * DAY / (double)step) - 1;; i++) {
        double tick = by_month ? month_start(i * (step / MONTH)) : (double)(i * step) / DAY;
        if (tick > days.high)
            return ticks;
        if (tick >= days.low)
            PUSH(context, ticks, tick);
    }
}

static Calendar label_ticks(Context *context, Ticks ticks, int unit) {
    Calendar calendar = {ticks, NEW(context, const char *, ticks.count)};
    for (long i = 0; i < ticks.count; i++) {
        bool opens = units[unit].opening && (!i || ticks.items[i] == floor(ticks.items[i]));
        calendar.labels[i] =
            cell_spell_date(context, ticks.items[i], opens ? units[unit].opening : units[unit].pattern);
    }
    return calendar;
}

Calendar calendar_divide(Context *context, Range days, double room, bool horizontal) {
    double span = (days.high - days.low) * DAY;
    for (int unit = 0; fmax(-days.low, days.high) < MOST_DAYS && unit < COUNT_OF(units); unit++) {
        double most = fmax(fmin(room / (horizontal ? units[unit].width : 2.5), MOST_TICKS), 2.5);
        for (int i = 0; i < COUNT_OF(units[unit].multiples) && units[unit].multiples[i]; i++) {
            long step = units[unit].seconds * units[unit].multiples[i];
            if (span <= most * (double)step)
                return label_ticks(context, ticks_at(context, days, step), unit);
        }
    }
    return (Calendar){0};
}
