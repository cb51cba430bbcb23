/* A term lies in a gap between two rows of its copy. It covaries with the earlier rows through a vector x
 * that reads the state after the first, and with the later through a vector z that enters it at the second.
 * Each of these events moves f by some u, which is -S x or z. Going backward, a sum keeps the gradient a, in
 * f, of its later events, and each event gives it
 *
 *     mean += x'f + u'b,    variance -= x'S x + u'L u + 2 u'a,    a += L u - x.
 *
 * That counts the prior covariance of terms in different gaps. Terms in one gap add theirs directly. The
 * common cell's a and the sum g of its earlier u ride in the spare columns, and any other event covaries with
 * it by -u'a - (L u - x)'g. Time is that of the filter, plus the rows that lie between each sum's terms. */
#include "runtime/linalg/filter_query.h"

#include "runtime/linalg/filter_steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    long cell;
    int copy, gap; /* the number of the copy's visits that are not after it */
    double input, weight;
    long place[2]; /* of its z and x, or -1. Place 2n is between the halves of row n, and 2n + 1 after it. */
} Summand;

struct Inquiry {
    Filter *filter;
    long cells, count;
    Summand *terms;
    long *starts, *events; /* the terms with an event at each place, in order */
    long *reached;         /* the place of each cell's gradient, or -1 */
    int *component;        /* that it is in there */
    double *gradients, *moments, *vectors;
};

Inquiry *inquiry_create(Context *context, Filter *filter, long cells, long terms) {
    long rows = filter->most_rows, size = filter->most_states;
    filter->reversible = true;
    Inquiry inquiry = {filter,
                       cells,
                       .terms = NEW(context, Summand, terms),
                       .starts = NEW(context, long, 2 * rows + 2),
                       .events = NEW(context, long, 2 * terms),
                       .reached = NEW(context, long, cells),
                       .component = NEW(context, int, cells),
                       .gradients = NEW(context, double, size *cells),
                       .moments = NEW(context, double, 2 * (cells + 1)),
                       .vectors = NEW(context, double, 3 * filter_width((int)size))};
    return COPY(context, Inquiry, &inquiry, 1);
}

void inquiry_begin(Inquiry *inquiry, const FilterSchedule *schedule, const double *values, long step) {
    filter_begin(inquiry->filter, schedule, values, step);
    inquiry->count = 0;
    memset(inquiry->moments, 0, (size_t)(inquiry->cells + 1) * 2 * sizeof(double));
    for (long cell = 0; cell < inquiry->cells; cell++)
        inquiry->reached[cell] = -1;
}

static bool is_weight(const FilterCopy *copy) { return copy->source->modes.items[0].weight; }

void inquiry_add(Inquiry *inquiry, long cell, long copy, double input, double weight) {
    const FilterSchedule *schedule = inquiry->filter->schedule;
    if (weight == 0)
        return;
    if (!isfinite(input)) {
        inquiry->moments[2 * cell] = inquiry->moments[2 * cell + 1] = NAN;
        return;
    }
    const FilterCopy *own = &schedule->copies[copy];
    const int *visits = schedule->visits + own->first;
    int low = is_weight(own) ? own->count : 0;
    for (int high = own->count; low < high;) {
        int middle = (low + high) / 2;
        if (schedule->rows[visits[middle]].input <= input)
            low = middle + 1;
        else
            high = middle;
    }
    inquiry->terms[inquiry->count++] = (Summand){
        cell,  (int)copy, low,
        input, weight,    {low < own->count ? 2L * visits[low] : -1, low ? 2L * visits[low - 1] + 1 : -1}};
}

static int gap_order(const Summand *a, const Summand *b) {
    return a->copy != b->copy ? (a->copy > b->copy) - (a->copy < b->copy)
                              : (a->gap > b->gap) - (a->gap < b->gap);
}

static int by_gap(const void *left, const void *right) {
    const Summand *a = left, *b = right;
    int order = gap_order(a, b);
    return order ? order : (a->input > b->input) - (a->input < b->input);
}

/* Of two terms in one gap. That of a weight with rows is in S. */
static double prior_covariance(const Filter *filter, const Summand *a, const Summand *b) {
    const FilterCopy *copy = &filter->schedule->copies[a->copy];
    const FilterSource *source = copy->source;
    double sum = 0, matrix[MOST_MODE_STATES * MOST_MODE_STATES];
    for (long m = 0; m < source->modes.count && !(is_weight(copy) && copy->count); m++) {
        const FilterMode *mode = &source->modes.items[m];
        mode_matrix(mode, filter->values, a->copy - source->first_copy, fabs(a->input - b->input), matrix);
        for (long i = 0; i < mode->states; i++)
            sum += setting_of(filter->values, mode->left[i], a->copy - source->first_copy) *
                   matrix[i * mode->states];
    }
    return sum * a->weight * b->weight;
}

/* A weight can be read anywhere among its rows. It is read near the rest of its cell, but not before some
 * rows have narrowed its prior, which would otherwise have to cancel. */
static void gather_weights(const FilterSchedule *schedule, Summand *first, const Summand *end) {
    long anchor = -1, last = -1;
    for (const Summand *term = first; term < end; term++) {
        const FilterCopy *copy = &schedule->copies[term->copy];
        const int *visits = schedule->visits + copy->first;
        if (!is_weight(copy))
            anchor = MAX(anchor, MAX(term->place[0] + 1, term->place[1]));
        else if (copy->count)
            last = MAX(last, MAX(visits[(long)sqrt(copy->count - 1)], visits[0] + 2L * schedule->states));
    }
    for (Summand *term = first; term < end && anchor > 0; term++)
        if (is_weight(&schedule->copies[term->copy]))
            term->place[1] = MIN(term->place[1], MAX(anchor, 2 * last + 1));
}

/* The first of some sorted terms that is not in a gap before that of `term`. */
static const Summand *first_in_gap(const Summand *low, const Summand *high, const Summand *term) {
    while (low < high) {
        const Summand *middle = low + (high - low) / 2;
        if (gap_order(middle, term) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_priors(Inquiry *inquiry) {
    const Filter *filter = inquiry->filter;
    Summand *last = inquiry->terms + inquiry->count, *common = last;
    for (Summand *end = last, *first = last; end > inquiry->terms; end = first) {
        while (first > inquiry->terms && first[-1].cell == end[-1].cell)
            first--;
        qsort(first, (size_t)(end - first), sizeof *first, by_gap);
        gather_weights(filter->schedule, first, end);
        common = first->cell == inquiry->cells ? first : common;
        double *variance = &inquiry->moments[2 * first->cell + 1];
        for (const Summand *term = first; term < end; term++) {
            for (const Summand *other = term; other < end && !gap_order(term, other); other++)
                *variance += (other == term ? 1 : 2) * prior_covariance(filter, term, other);
            for (const Summand *other = first == common ? last : first_in_gap(common, last, term);
                 other < last && !gap_order(term, other); other++)
                *variance += 2 * prior_covariance(filter, term, other);
        }
    }
}

static void sort_events(Inquiry *inquiry) {
    long places = 2 * inquiry->filter->schedule->row_count, *starts = inquiry->starts;
    memset(starts, 0, (size_t)(places + 2) * sizeof *starts);
    for (long k = 0; k < 2 * inquiry->count; k++)
        if (inquiry->terms[k / 2].place[k % 2] >= 0)
            starts[inquiry->terms[k / 2].place[k % 2] + 2]++;
    for (long place = 0; place < places; place++)
        starts[place + 2] += starts[place + 1];
    for (long k = 0; k < 2 * inquiry->count; k++)
        if (inquiry->terms[k / 2].place[k % 2] >= 0)
            inquiry->events[starts[inquiry->terms[k / 2].place[k % 2] + 1]++] = k / 2;
}

/* Adds a term's x or z, as the place has it, to `vector`. */
static void add_event(const Filter *filter, const Summand *term, long place, double *vector) {
    const FilterCopy *copy = &filter->schedule->copies[term->copy];
    const FilterSource *source = copy->source;
    int own = term->copy - source->first_copy;
    double distance = is_weight(copy) ? 0 : fabs(term->input - filter->schedule->rows[place / 2].input);
    double matrix[MOST_MODE_STATES * MOST_MODE_STATES];
    vector += copy->slot;
    for (long m = 0; m < source->modes.count; vector += source->modes.items[m++].states) {
        const FilterMode *mode = &source->modes.items[m];
        mode_matrix(mode, filter->values, own, distance, matrix);
        for (long i = 0; i < mode->states; i++)
            if (place % 2)
                vector_add(mode->states, term->weight * setting_of(filter->values, mode->left[i], own),
                           matrix + i * mode->states, vector);
            else
                vector[i] += term->weight * matrix[i * mode->states];
    }
}

/* Sets the first two vectors to x and u for the cell of event `*at`, and moves that past the cell's events.
 * Past its end, u has -x'f and -x'g. */
static void take_events(Inquiry *inquiry, long place, long *at) {
    const Filter *filter = inquiry->filter;
    double *read = inquiry->vectors, *shift = read + filter->width;
    memset(read, 0, (size_t)filter->width * 2 * sizeof *read);
    for (long cell = inquiry->terms[inquiry->events[*at]].cell;
         *at < inquiry->starts[place + 1] && inquiry->terms[inquiry->events[*at]].cell == cell; ++*at)
        add_event(filter, &inquiry->terms[inquiry->events[*at]], place, place % 2 ? read : shift);
    for (int i = 0; i < filter->size; i++)
        if (read[i] != 0)
            vector_add(filter->width, -read[i], filter->explained + i * filter->width, shift);
}

static void shift_common(const Inquiry *inquiry, double sign) {
    const Filter *filter = inquiry->filter;
    for (int i = 0; i < filter->size; i++)
        filter->explained[i * filter->width + filter->size + 1] += sign * inquiry->vectors[filter->width + i];
}

static void pass_forward(Inquiry *inquiry, long place) {
    long at = inquiry->starts[place + 1];
    while (at > inquiry->starts[place] && inquiry->terms[inquiry->events[at - 1]].cell == inquiry->cells)
        at--;
    if (at == inquiry->starts[place + 1])
        return;
    take_events(inquiry, place, &at);
    shift_common(inquiry, 1);
}

/* A cell's gradient, brought back to an earlier place. */
static double *gradient_at(Inquiry *inquiry, const Summand *term, long place) {
    const Filter *filter = inquiry->filter;
    double *gradient = inquiry->gradients + term->cell * filter->size;
    int component = filter->schedule->copies[term->copy].component;
    long from = inquiry->reached[term->cell];
    if (from < 0 || inquiry->component[term->cell] != component) {
        memset(gradient, 0, (size_t)filter->size * sizeof *gradient);
        from = place;
    }
    for (; from > place; from--)
        (from % 2 ? filter_pull_update : filter_pull_carry)(filter, from / 2, gradient);
    inquiry->reached[term->cell] = place;
    inquiry->component[term->cell] = component;
    return gradient;
}

static void pass_backward(Inquiry *inquiry, long place) {
    const Filter *filter = inquiry->filter;
    int size = filter->size;
    long width = filter->width;
    double *read = inquiry->vectors, *shift = read + width, *pulled = shift + width;
    for (long at = inquiry->starts[place]; at < inquiry->starts[place + 1];) {
        const Summand *term = &inquiry->terms[inquiry->events[at]];
        double *moments = inquiry->moments + 2 * term->cell;
        take_events(inquiry, place, &at);
        filter_steps()->combine(filter, shift, filter->curvature, pulled);
        vector_add(size, -1, read, pulled);
        moments[0] += pulled[size] - shift[size];
        moments[1] -= vector_dot(size, shift, pulled) + 2 * pulled[size + 1];
        if (term->cell == inquiry->cells) {
            shift_common(inquiry, -1);
            for (int i = 0; i < size; i++)
                filter->curvature[i * width + size + 1] += pulled[i];
            continue;
        }
        double *gradient = gradient_at(inquiry, term, place);
        for (int i = 0; i < size; i++) {
            moments[1] -= 2 * (shift[i] * gradient[i] + pulled[i] * filter->explained[i * width + size + 1]);
            gradient[i] += pulled[i];
        }
    }
}

const double *inquiry_answer(Inquiry *inquiry, Deadline *deadline) {
    Filter *filter = inquiry->filter;
    const FilterSteps *steps = filter_steps();
    add_priors(inquiry);
    sort_events(inquiry);
    for (long row = 0; row < filter->schedule->row_count; row++) {
        if (filter_is_cut(row, deadline))
            return inquiry->moments;
        steps->carry(filter, row);
        pass_forward(inquiry, 2 * row);
        steps->update(filter, row);
        steps->flush(filter);
        pass_forward(inquiry, 2 * row + 1);
    }
    for (long row = filter->schedule->row_count - 1; row >= 0; row--) {
        if (filter_is_cut(row, deadline))
            return inquiry->moments;
        pass_backward(inquiry, 2 * row + 1);
        steps->prepare(filter, row, row + 1);
        steps->back_update(filter, row);
        pass_backward(inquiry, 2 * row);
        steps->back_carry(filter, row);
    }
    for (long i = 0; i < 2 * inquiry->cells; i++)
        inquiry->moments[i] += inquiry->moments[2 * inquiry->cells + i % 2];
    return inquiry->moments;
}
