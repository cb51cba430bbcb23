/* The order of a filter's rows, and the place of each copy in its state. */
#include "runtime/linalg/filter_steps.h"

#include <stdlib.h>

static const double FLOPS_FOR_TOUCH = 300;

static int component_of(FilterCopy *copies, int copy) {
    while (copies[copy].component != copy)
        copy = copies[copy].component = copies[copies[copy].component].component;
    return copy;
}

static int by_component_and_input(const void *left, const void *right) {
    const GivenRow *a = left, *b = right;
    if (a->component != b->component)
        return a->component < b->component ? -1 : 1;
    if (a->input != b->input)
        return a->input < b->input ? -1 : 1;
    return (a->first_read > b->first_read) - (a->first_read < b->first_read);
}

static void sort_rows(FilterSchedule *schedule, GivenRow *rows, const RowRead *reads) {
    FilterCopy *copies = schedule->copies;
    for (int c = 0; c < schedule->copy_count; c++)
        copies[c].component = c;
    for (const GivenRow *row = rows; row < rows + schedule->row_count; row++)
        for (int i = 1; i < row->reads; i++)
            copies[component_of(copies, reads[row->first_read + i].copy)].component =
                component_of(copies, reads[row->first_read].copy);
    for (int c = 0; c < schedule->copy_count; c++)
        copies[c].component = component_of(copies, c);
    for (GivenRow *row = rows; row < rows + schedule->row_count; row++)
        row->component = row->reads ? copies[reads[row->first_read].copy].component : -1;
    if (schedule->row_count)
        qsort(rows, (size_t)schedule->row_count, sizeof *rows, by_component_and_input);
}

typedef LIST(int) Slots;

/* Fills in the touches and visits. Once a copy has had its last visit, another of its source may have its
 * slot. */
static void visit_rows(Context *context, FilterSchedule *schedule, const GivenRow *rows, const RowRead *reads,
                       int sources) {
    Slots *vacant = NEW(context, Slots, sources);
    int *seen = NEW(context, int, schedule->copy_count);
    long touched = 0;
    for (int n = 0; n < schedule->row_count; n++) {
        const RowRead *first = reads + rows[n].first_read, *end = first + rows[n].reads;
        schedule->rows[n] =
            (FilterRow){rows[n].variance, rows[n].residual, touched, .input = rows[n].input, rows[n].cancels};
        for (const RowRead *read = first; read < end; read++) {
            FilterCopy *copy = &schedule->copies[read->copy];
            const FilterSource *source = copy->source;
            int *visit = schedule->visits + copy->first + seen[read->copy]++;
            bool fresh = seen[read->copy] == 1, repeats = !fresh && visit[-1] == n;
            *visit = n;
            if (fresh && vacant[source->number].count) {
                copy->slot = vacant[source->number].items[--vacant[source->number].count];
            } else if (fresh) {
                copy->slot = schedule->states;
                schedule->states += source->states;
            }
            for (int m = 0, slot = copy->slot; m < source->modes.count;
                 slot += source->modes.items[m++].states) {
                const FilterMode *mode = &source->modes.items[m];
                double distance = fresh ? -1 : mode->weight ? 0 : rows[n].input - rows[visit[-1]].input;
                schedule->touches[touched++] = (Touch){mode,
                                                       read->copy - source->first_copy,
                                                       slot,
                                                       read->weight,
                                                       repeats,
                                                       read->known,
                                                       .distance = distance};
            }
        }
        for (const RowRead *read = first; read < end; read++) {
            const FilterCopy *copy = &schedule->copies[read->copy];
            if (seen[read->copy] == copy->count) {
                PUSH(context, vacant[copy->source->number], copy->slot);
                seen[read->copy]++;
            }
        }
    }
    schedule->rows[schedule->row_count].first_touch = touched;
    context_release(context, seen);
}

static void lay_trail(FilterSchedule *schedule) {
    long width = filter_width(schedule->states);
    for (FilterRow *row = schedule->rows; row < schedule->rows + schedule->row_count; row++) {
        for (Touch *touch = schedule->touches + row->first_touch;
             touch < schedule->touches + row[1].first_touch; touch++) {
            touch->trail = schedule->trail;
            bool kept = touch->distance != 0 || touch_has_slopes(touch);
            schedule->trail += kept ? touch->mode->states * (width + touch->mode->states) : 0;
        }
        row->trail = schedule->trail;
        schedule->trail += width + 1;
    }
}

FilterSchedule filter_schedule(Context *context, long row_count, GivenRow *rows, const RowRead *reads,
                               long copy_count, FilterCopy *copies) {
    FilterSchedule schedule = {.row_count = row_count, .copy_count = copy_count, .copies = copies};
    sort_rows(&schedule, rows, reads);
    long touches = 0;
    for (const GivenRow *row = rows; row < rows + row_count; row++)
        for (int i = 0; i < row->reads; i++) {
            FilterCopy *copy = &copies[reads[row->first_read + i].copy];
            copy->count++;
            touches += copy->source->modes.count;
        }
    int visits = 0, sources = 0;
    for (FilterCopy *copy = copies; copy < copies + copy_count; visits += copy++->count) {
        copy->first = visits;
        sources = MAX(sources, copy->source->number + 1);
    }
    schedule.rows = NEW(context, FilterRow, row_count + 1);
    schedule.touches = NEW(context, Touch, touches);
    schedule.visits = NEW(context, int, visits);
    visit_rows(context, &schedule, rows, reads, sources);
    lay_trail(&schedule);
    return schedule;
}

double filter_flops(const FilterSchedule *schedule) {
    double size = schedule->states, touches = (double)schedule->rows[schedule->row_count].first_touch;
    return 4 * size * size * (double)schedule->row_count + (FLOPS_FOR_TOUCH + 20 * size) * touches;
}
