#include "runtime/io/spikes.h"

#include "runtime/io/store.h"
#include "runtime/support/memory.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SLACK = 1e-6; /* of a bin, for the ends of intervals, which are often sums */

/* Consecutive bins. */
typedef struct {
    double origin;      /* a time at which some bin begins */
    double first, last; /* bins, counted from the origin */
    long start;         /* on the axis of all bins */
} Span;

typedef struct {
    double start, stop;
    const Span *span;
} Stretch;

typedef struct {
    Context *context;
    const Spikes *spikes;
    double width;
    const double *times;
    Span *spans;
    long span_count, bins;
    Stretch *sorted; /* the spans by their starts, each with the latest stop so far */
    double *counts;
} Raster;

/* A time on a bin's edge, to within rounding, is in the bin that begins there. */
static double bin_of(double time, double origin, double width) {
    return floor((time - origin) / width + 4 * DBL_EPSILON * (fabs(time) + fabs(origin)) / width);
}

/* The bins that lie wholly between two times. */
static Span bins_within(double start, double stop, double origin, double width) {
    return (Span){origin, ceil((start - origin) / width - SLACK), floor((stop - origin) / width + SLACK) - 1,
                  0};
}

static double span_length(const Span *span) { return fmax(span->last - span->first + 1, 0); }

static void require_ends(Context *context, const Intervals *intervals) {
    for (long i = 0; i < intervals->count; i++)
        if (!(intervals->starts[i] <= intervals->stops[i]))
            context_fail(context, STATUS_INPUT, NOWHERE,
                         "%s: interval %ld runs from %g to %g; each needs a start, and a stop after it",
                         intervals->name, i, intervals->starts[i], intervals->stops[i]);
}

static void span_spikes(Raster *raster) {
    Grouping trials = raster->spikes->trials;
    raster->span_count = trials.codes ? trials.count : 1;
    raster->spans = NEW(raster->context, Span, raster->span_count);
    for (long i = 0; i < raster->span_count; i++)
        raster->spans[i] = (Span){0, INFINITY, -INFINITY, 0};
    for (long i = 0; i < raster->spikes->times.axes[0].size; i++) {
        Span *span = &raster->spans[trials.codes ? trials.codes[i] : 0];
        double bin = bin_of(raster->times[i], 0, raster->width);
        if (!isfinite(bin))
            context_fail(raster->context, STATUS_INPUT, NOWHERE, "%s: a spike's time is missing or infinite",
                         view_describe_cell(raster->context, &raster->spikes->times, i));
        span->first = fmin(span->first, bin);
        span->last = fmax(span->last, bin);
    }
}

/* Silence before the first spike and after the last counts too, where it was observed. */
static void span_observed(const Raster *raster, const Intervals *observed) {
    Span *span = raster->spans;
    for (long i = 0; i < observed->count; i++) {
        Span within = bins_within(observed->starts[i], observed->stops[i], 0, raster->width);
        span->first = isfinite(within.first) ? fmin(span->first, within.first) : span->first;
        span->last = isfinite(within.last) ? fmax(span->last, within.last) : span->last;
    }
}

static void span_trials(Raster *raster, const Intervals *trials) {
    require_ends(raster->context, trials);
    raster->span_count = trials->count;
    raster->spans = NEW(raster->context, Span, trials->count);
    for (long i = 0; i < trials->count; i++)
        raster->spans[i] = bins_within(trials->starts[i], trials->stops[i], trials->starts[i], raster->width);
}

static int compare_starts(const void *a, const void *b) {
    double one = ((const Stretch *)a)->start, other = ((const Stretch *)b)->start;
    return (one > other) - (one < other);
}

static void lay_out(Raster *raster) {
    Context *context = raster->context;
    double total = 0, width = raster->width;
    for (long i = 0; i < raster->span_count; i++)
        total += span_length(&raster->spans[i]);
    long units = raster->spikes->units.count;
    if (total * (double)(units + 2) * sizeof(double) > memory_limit() / 4)
        context_fail(
            context, STATUS_INPUT, NOWHERE,
            "--bin %g cuts %s into %.3g bins of %ld units, which do not fit in memory; give the width in "
            "the units of the times",
            width, raster->spikes->source, total, units);
    raster->sorted = NEW(context, Stretch, raster->span_count);
    for (long i = 0; i < raster->span_count; i++) {
        Span *span = &raster->spans[i];
        span->start = raster->bins;
        raster->bins += (long)span_length(span);
        raster->sorted[i] = (Stretch){span->origin + (span->first - 1) * width,
                                      span->origin + (span->last + 2) * width, span};
    }
    qsort(raster->sorted, (size_t)raster->span_count, sizeof *raster->sorted, compare_starts);
    for (long i = 1; i < raster->span_count; i++)
        raster->sorted[i].stop = fmax(raster->sorted[i].stop, raster->sorted[i - 1].stop);
    raster->counts = NEW(context, double, units * raster->bins);
}

/* Trials may overlap. Those that can touch a stretch of time are this one of `sorted`, and those before it
 * that stop after the stretch starts. */
static long latest_begun(const Raster *raster, double time) {
    long low = 0;
    for (long high = raster->span_count; low < high;) {
        long middle = (low + high) / 2;
        if (raster->sorted[middle].start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}

static void count_spike(const Raster *raster, const Span *span, long spike) {
    double bin = bin_of(raster->times[spike], span->origin, raster->width);
    if (bin >= span->first && bin <= span->last)
        raster->counts[raster->spikes->units.codes[spike] * raster->bins + span->start +
                       (long)(bin - span->first)]++;
}

static void count_all(const Raster *raster) {
    const Spikes *spikes = raster->spikes;
    for (long i = 0; i < spikes->times.axes[0].size; i++) {
        double time = raster->times[i];
        if (!spikes->by_trial)
            count_spike(raster, &raster->spans[spikes->trials.codes ? spikes->trials.codes[i] : 0], i);
        else
            for (long j = latest_begun(raster, time); j >= 0 && raster->sorted[j].stop >= time; j--)
                count_spike(raster, raster->sorted[j].span, i);
    }
}

/* Marks the bins that lie within a stretch, or those that it touches. */
static void mark_bins(const Raster *raster, Stretch stretch, bool touching, bool *marks) {
    double margin = touching ? raster->width * (1 - 2 * SLACK) : 0;
    for (long j = latest_begun(raster, stretch.stop); j >= 0 && raster->sorted[j].stop >= stretch.start;
         j--) {
        const Span *span = raster->sorted[j].span;
        Span part = bins_within(stretch.start - margin, stretch.stop + margin, span->origin, raster->width);
        part.first = fmax(part.first, span->first);
        part.last = fmin(part.last, span->last);
        if (part.first <= part.last)
            memset(marks + span->start + (long)(part.first - span->first), true, (size_t)span_length(&part));
    }
}

/* Intervals that meet are one, since a bin may lie across the join. */
static void mark_observed(const Raster *raster, Stretch *stretches, long count, bool *marks) {
    qsort(stretches, (size_t)count, sizeof *stretches, compare_starts);
    for (long i = 0; i < count;) {
        Stretch joined = stretches[i++];
        while (i < count && stretches[i].start <= joined.stop + SLACK * raster->width)
            joined.stop = fmax(joined.stop, stretches[i++].stop);
        mark_bins(raster, joined, false, marks);
    }
}

/* Returns how many cells are left. */
static long remove_unobserved(const Raster *raster, const Session *session) {
    Context *context = raster->context;
    const Intervals *observed = &session->observed, *invalid = &session->invalid;
    Grouping units = raster->spikes->units;
    bool *fired = NEW(context, bool, units.count), *spoilt = NEW(context, bool, raster->bins);
    for (long i = 0; i < raster->spikes->times.axes[0].size; i++)
        fired[units.codes[i]] = true;
    for (long i = 0; i < invalid->count; i++)
        mark_bins(raster, (Stretch){invalid->starts[i], invalid->stops[i], NULL}, true, spoilt);
    Stretch *own = NEW(context, Stretch, observed->count);
    bool *watched = NEW(context, bool, raster->bins);
    long left = 0;
    for (long unit = 0, at = 0; unit < units.count; unit++) {
        long count = 0;
        for (; at < observed->count && observed->units[at] == unit; at++)
            own[count++] = (Stretch){observed->starts[at], observed->stops[at], NULL};
        memset(watched, !count && (fired[unit] || !observed->count), (size_t)raster->bins);
        mark_observed(raster, own, count, watched);
        for (long bin = 0; bin < raster->bins; bin++)
            if (watched[bin] && !spoilt[bin])
                left++;
            else
                raster->counts[unit * raster->bins + bin] = NAN;
    }
    return left;
}

static void heed_session(const Raster *raster, const Session *session) {
    const char *source = raster->spikes->source;
    long left = remove_unobserved(raster, session), cells = raster->bins * raster->spikes->units.count;
    if (!left)
        context_fail(raster->context, STATUS_INPUT, NOWHERE,
                     "--bin %g leaves no whole bin in the time that %s was observed; give a smaller width",
                     raster->width, source);
    if (left < cells)
        context_report(raster->context, SEVERITY_NOTE, NOWHERE,
                       "%ld of the %ld counts of %s lie in time that was not observed, and are missing",
                       cells - left, cells, source);
}

static Runs describe_bins(const Raster *raster) {
    const Spikes *spikes = raster->spikes;
    long *owners = NEW(raster->context, long, raster->bins);
    double *centres = NEW(raster->context, double, raster->bins);
    for (long i = 0; i < raster->span_count; i++) {
        const Span *span = &raster->spans[i];
        for (long bin = 0; bin < (long)span_length(span); bin++) {
            owners[span->start + bin] = i;
            centres[span->start + bin] = (span->first + (double)bin + 0.5) * raster->width;
        }
    }
    return (Runs){.axis = 1,
                  .count = raster->span_count,
                  .owners = spikes->by_trial || spikes->trials.codes ? owners : NULL,
                  .names = spikes->by_trial ? spikes->session->trials.names : spikes->trials.names,
                  .times = centres,
                  .across = spikes->units.names};
}

View spikes_count(Context *context, const Spikes *spikes, double width) {
    Raster raster = {context, spikes, width, .times = view_require_numbers(context, &spikes->times).data};
    const Session *session = spikes->session;
    span_spikes(&raster);
    if (session) {
        require_ends(context, &session->observed);
        require_ends(context, &session->invalid);
        span_observed(&raster, &session->observed);
        if (spikes->by_trial)
            span_trials(&raster, &session->trials);
    }
    lay_out(&raster);
    count_all(&raster);
    if (session)
        heed_session(&raster, session);
    Store *store = store_create(context, spikes->source, ELEMENT_FLOAT64, 2,
                                (long[]){spikes->units.count, raster.bins}, raster.counts);
    Runs runs = describe_bins(&raster);
    store->runs = COPY(context, Runs, &runs, 1);
    return view_of(store);
}
