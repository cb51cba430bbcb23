/* Binding, in order: the sizes and labels of the dimensions that files give directly; takes along those; the
 * dimensions that factors make, and the data joined to them; takes along those; and the values. */
#include "runtime/io/bind.h"

#include "runtime/io/cell.h"
#include "runtime/io/holdout.h"
#include "runtime/io/labels.h"
#include "runtime/io/numbering.h"
#include "runtime/io/runs.h"
#include "runtime/io/values.h"
#include "runtime/support/memory.h"

#include <math.h>
#include <string.h>

typedef struct {
    Context *context;
    Dataset *dataset;
    Supply *supplies;
    long count;
    View *joined;     /* each supply's view, in the order of the factors' labels */
    LIST(Dim *) made; /* the dimensions that factors make, each after those that its factors lie over */
    Dim *current;     /* of this attempt */
    bool taking;
} Binder;

static bool is_made(const Binder *binder, const Dim *dim) {
    for (long i = 0; i < binder->made.count; i++)
        if (binder->made.items[i] == dim)
            return true;
    return false;
}

/* Whether a factor of `dim` lies over `target`, directly or through other factors. */
static bool rests_on(const Binder *binder, const Dim *dim, const Dim *target, long depth) {
    for (long i = 0; i < binder->count && depth < binder->count; i++) {
        const DataVariable *factor = binder->supplies[i].variable;
        for (int axis = 0; factor->levels == dim && axis < factor->rank; axis++)
            if (factor->dims[axis] == target ||
                (factor->dims[axis] != dim && rests_on(binder, factor->dims[axis], target, depth + 1)))
                return true;
    }
    return false;
}

/* A dimension that its own factor lies over, as in `parent[Node]: Node`, is given by the rows instead. */
static void list_made(Binder *binder, Dim *dim) {
    if (!dim || dim->size != SIZE_UNKNOWN || is_made(binder, dim) || rests_on(binder, dim, dim, 0))
        return;

    for (long i = 0; i < binder->count; i++) {
        const DataVariable *factor = binder->supplies[i].variable;

        for (int axis = 0; factor->levels == dim && axis < factor->rank; axis++)
            list_made(binder, factor->dims[axis]);
    }
    if (dataset_has_factor(binder->dataset, dim))
        PUSH(binder->context, binder->made, dim);
}

static const char *describe_axis(Context *context, const Supply *supply, int axis) {
    const char *part = supply->view.axes[axis].axis ? "the columns" : "the rows";
    if (!supply->file->table)
        part = supply->view.rank == 1 ? "the length" : context_format(context, "axis %d", axis);
    return context_format(context, "%s (%s of %s)", supply->variable->name, part, supply->source);
}

static _Noreturn void fail_size(Context *context, const Supply *supply, int axis, const char *size_source) {
    const Dim *dim = supply->variable->dims[axis];
    const View *view = &supply->view;
    const char *fix = NULL;
    if (view->rank == 2 && view->axes[1 - axis].size == dim->size)
        fix = context_format(context, "if the axes are the other way round, write %s=%s%s.T",
                             supply->variable->name, supply->source,
                             strcmp(supply->source, supply->file->path) ? "" : ":");
    else if (!dim->from_data && dim->name && !dim->labels)
        fix = context_format(context, "--set %s=%ld changes the model's size", dim->name,
                             view->axes[axis].size);
    context_report(context, SEVERITY_ERROR, supply->variable->location,
                   "%s has size %ld in %s, but %ld in %s", dim->name ? dim->name : "an axis", dim->size,
                   size_source, view->axes[axis].size, describe_axis(context, supply, axis))
        ->fix = fix;
    context_abandon(context, STATUS_INPUT);
}

typedef struct {
    const Supply *supply; /* that gave the dimension its labels; NULL for the model */
    int axis;
} Labeller;

/* The same axis of one file is in step with itself, however it is sliced. Whole arrays with labels of their
 * own need not be. */
static bool is_in_step(const Labeller *labeller, const Supply *supply, int axis) {
    const Supply *first = labeller->supply;
    const ViewAxis *one = &first->view.axes[labeller->axis], *other = &supply->view.axes[axis];
    if (first->file != supply->file)
        return false;
    if (supply->file->table)
        return one->axis == other->axis;
    return !supply_own_labels(supply, axis) || one->positions || other->positions;
}

static void match_labels(const Binder *binder, Supply *supply, int axis, Labeller *labeller) {
    Context *context = binder->context;
    Dim *dim = supply->variable->dims[axis];
    const Supply *first = labeller->supply;
    if (first && is_in_step(labeller, supply, axis))
        return;
    const char **labels = supply_labels(context, binder->dataset, supply, axis, false);
    if (labels && !dim->labels) {
        dim->labels = labels;
        *labeller = (Labeller){supply, axis};
    } else if (labels) {
        const char *source = first ? describe_axis(context, first, labeller->axis) : "the model";
        const long *order =
            labels_match(context, dim, source, labels, dim->size, describe_axis(context, supply, axis));
        if (order)
            view_pick(context, &supply->view, axis, order, dim->size);
    }
}

static void settle_dim(void *state) {
    const Binder *binder = state;
    Dim *dim = binder->current;
    const char *size_source = "the model";
    Labeller labeller = {0};
    for (Supply *supply = binder->supplies; supply < binder->supplies + binder->count; supply++)
        for (int axis = 0; axis < supply->view.rank; axis++) {
            if (supply->variable->dims[axis] != dim)
                continue;
            if (dim->size == SIZE_UNKNOWN) {
                dim->size = supply->view.axes[axis].size;
                size_source = describe_axis(binder->context, supply, axis);
            }
            if (dim->size != supply->view.axes[axis].size)
                fail_size(binder->context, supply, axis, size_source);
            match_labels(binder, supply, axis, &labeller);
        }
    numbering_align(binder->context, binder->dataset, binder->supplies, dim);
}

static void settle_dims(Binder *binder) {
    Status worst = STATUS_OK;
    for (long i = 0; i < binder->dataset->dims.count; i++) {
        binder->current = binder->dataset->dims.items[i];
        Status status = is_made(binder, binder->current)
                            ? STATUS_OK
                            : context_attempt(binder->context, settle_dim, binder);
        worst = MAX(worst, status);
    }
    if (worst)
        context_abandon(binder->context, worst);
}

static void set_values(const Binder *binder, long index, double *data) {
    DataVariable *variable = binder->supplies[index].variable;
    const View *view = &binder->joined[index];
    variable->values = (Array){.rank = view->rank, .data = data};
    for (int i = 0; i < view->rank; i++)
        variable->values.shape[i] = view->axes[i].size;
    variable->dates = !variable->levels && view_holds_dates(view);
    Origin origin = {.view = *view, .numbers = variable->levels ? NULL : data};
    variable->origin = COPY(binder->context, Origin, &origin, 1);
}

static void set_positions(const Binder *binder, long index, const Coding *coding, const long *positions) {
    for (long i = view_size(&binder->joined[index]) - 1; i >= 0; i--)
        if (!isnan(coding->codes[i]))
            coding->codes[i] = (double)positions[(long)coding->codes[i]];
    set_values(binder, index, coding->codes);
}

/* A table in long form may repeat a fact about a label on each of its rows, as long as they agree. */
static void require_agreement(Context *context, const Supply *supply, int axis, const char *label, long first,
                              long again) {
    View one = supply->view;
    View other = supply->view;
    view_index(&one, axis, first);
    view_index(&other, axis, again);
    const Store *store = one.store;
    for (long i = 0; i < view_size(&one); i++) {
        long a = view_cell(&one, i);
        long b = view_cell(&other, i);
        if (store->text && !strcmp(store_text(store, a), store_text(store, b)))
            continue;
        if (strcmp(store_label(context, store, a), store_label(context, store, b)) != 0)
            context_fail(context, STATUS_INPUT, supply->variable->location,
                         "%s has two different values for %s %s: at %s and at %s", supply->variable->name,
                         supply->variable->dims[axis]->name, cell_quote(context, label),
                         view_describe_cell(context, &one, i), view_describe_cell(context, &other, i));
    }
}

/* `numbered` has the label of each of the dimension's positions, if its factors index them. */
static void join_axis(const Binder *binder, long index, int axis, const Dim *numbered) {
    Context *context = binder->context;
    const Supply *supply = &binder->supplies[index];
    const DataVariable *variable = supply->variable;
    const Dim *dim = variable->dims[axis];
    if (numbered->labels && numbered->size != supply->view.axes[axis].size)
        context_fail(context, STATUS_INPUT, variable->location, "%s has size %ld, but %ld in %s", dim->name,
                     numbered->size, supply->view.axes[axis].size, describe_axis(context, supply, axis));
    const char **labels =
        numbered->labels ? numbered->labels : supply_labels(context, binder->dataset, supply, axis, true);
    if (!labels) {
        const char *fix = context_format(context, "add %s called %s that holds the label of each",
                                         supply->file->table ? "a column" : "to an .npz an array", dim->name);
        context_report(context, SEVERITY_ERROR, variable->location,
                       "%s is made of a factor's labels, but %s has no labels to be joined by", dim->name,
                       describe_axis(context, supply, axis))
            ->fix = fix;
        context_abandon(context, STATUS_INPUT);
    }
    LabelIndex offered = {0};
    for (long i = 0; i < supply->view.axes[axis].size; i++) {
        long first = label_index_add(context, &offered, labels[i]);
        if (first != i)
            require_agreement(context, supply, axis, labels[i], first, i);
    }
    long *order = NEW(context, long, dim->size);
    for (long i = 0; i < dim->size; i++)
        if ((order[i] = label_index_find(context, &offered, dim->labels[i])) < 0)
            context_fail(context, STATUS_INPUT, variable->location,
                         "%s has nothing for %s %s; its labels are %s", describe_axis(context, supply, axis),
                         dim->name, cell_quote(context, dim->labels[i]),
                         cell_quote_list(context, labels, offered.count));
    view_pick(context, &binder->joined[index], axis, order, dim->size);
}

static long count_factors(const Binder *binder, const Dim *dim) {
    long factors = 0;
    for (long i = 0; i < binder->count; i++)
        factors += binder->supplies[i].variable->levels == dim;
    return factors;
}

/* Numbers or dates that do not rise; or words, if they are outcomes. */
static bool is_out_of_order(const Dim *dim, bool outcomes) {
    bool falls = false;
    double previous = NAN, number;
    for (long i = 0; i < dim->size; i++) {
        if (!cell_number(dim->labels[i], '.', &number) && !cell_date(dim->labels[i], true, &number))
            return outcomes;
        falls |= number < previous;
        previous = number;
    }
    return falls;
}

/* Positions that no index names are kept, unless a take has chosen among them. */
static void make_dim(const Binder *binder, Dim *dim, const Dim *numbered) {
    Context *context = binder->context;
    Table distinct = {0};
    LIST(const char *) labels = {0};
    for (long i = 0; numbered->labels && !binder->taking && i < numbered->size; i++) {
        table_add(context, &distinct, numbered->labels[i], strlen(numbered->labels[i]));
        PUSH(context, labels, numbered->labels[i]);
    }
    bool outcomes = false;
    for (long i = 0; i < binder->count; i++) {
        if (binder->supplies[i].variable->levels != dim)
            continue;
        outcomes |= binder->supplies[i].variable->observed;
        Coding coding = values_code(context, binder->supplies[i].variable, &binder->joined[i]);
        if (count_factors(binder, dim) == 1 && !labels.count) {
            set_values(binder, i, coding.codes);
            dim->labels = coding.labels.items;
            dim->size = coding.labels.count;
            dim->out_of_order = is_out_of_order(dim, outcomes);
            return;
        }
        long *positions = NEW(context, long, coding.labels.count);
        for (long j = 0; j < coding.labels.count; j++) {
            const char *label = coding.labels.items[j];
            positions[j] = table_add(context, &distinct, label, strlen(label));
            if (positions[j] == labels.count)
                PUSH(context, labels, label);
        }
        set_positions(binder, i, &coding, positions);
    }
    table_release(context, &distinct);
    dim->labels = labels.items;
    dim->size = labels.count;
    dim->out_of_order = is_out_of_order(dim, outcomes);
}

static void make_dims(const Binder *binder) {
    for (long i = 0; i < binder->count; i++)
        binder->joined[i] = binder->supplies[i].view;
    for (long next = 0; next < binder->made.count; next++) {
        Dim *dim = binder->made.items[next];
        Dim numbered = {.size = SIZE_UNKNOWN};
        numbered.labels =
            numbering_labels(binder->context, binder->dataset, binder->supplies, dim, &numbered.size);
        make_dim(binder, dim, &numbered);
        for (long i = 0; i < binder->count; i++)
            for (int axis = 0; axis < binder->joined[i].rank; axis++)
                if (binder->supplies[i].variable->dims[axis] == dim)
                    join_axis(binder, i, axis, &numbered);
    }
}

static bool has_data_over(const Binder *binder, const Dim *dim, bool observed) {
    for (long i = 0; i < binder->count; i++) {
        const DataVariable *variable = binder->supplies[i].variable;
        if (dataset_lies_over(variable, dim) && (variable->observed || !observed))
            return true;
    }
    return false;
}

/* Takes a factor's labels in order of first appearance, unless they number the positions from 1. */
static void adopt_labels(const Binder *binder, long index, const Coding *coding, long *positions) {
    const DataVariable *factor = binder->supplies[index].variable;
    Dim *dim = factor->levels;
    bool from_one = true;
    for (long i = 0; i < dim->size; i++)
        from_one &= positions[i] >= 1 && positions[i] <= dim->size && *coding->labels.items[i] != '0';
    dim->labels = NEW(binder->context, const char *, dim->size);
    for (long i = 0; i < dim->size; i++) {
        positions[i] = from_one ? positions[i] - 1 : i;
        dim->labels[positions[i]] = coding->labels.items[i];
    }
    dim->out_of_order = is_out_of_order(dim, factor->observed);
}

/* A factor of a dimension that is already settled uses its labels. If it has none, the factor holds positions
 * from 0, or else exactly as many labels as there are positions. */
static void code_into_settled(const Binder *binder, long index) {
    Context *context = binder->context;
    const DataVariable *factor = binder->supplies[index].variable;
    Dim *dim = factor->levels;
    Coding coding = values_code(context, factor, &binder->joined[index]);
    LabelIndex known = label_index_of(context, dim->labels, dim->labels ? dim->size : 0);
    long *positions = NEW(context, long, coding.labels.count);
    long stranger = -1;
    for (long i = coding.labels.count - 1; i >= 0; i--) {
        if (dim->labels || !cell_integer(coding.labels.items[i], &positions[i]))
            positions[i] = label_index_find(context, &known, coding.labels.items[i]);
        stranger = positions[i] < 0 || positions[i] >= dim->size ? i : stranger;
    }
    if (stranger >= 0 && !dim->labels && coding.labels.count == dim->size &&
        count_factors(binder, dim) == 1 && !has_data_over(binder, dim, false))
        adopt_labels(binder, index, &coding, positions);
    else if (stranger >= 0)
        context_fail(context, STATUS_INPUT, factor->location, "%s: %s is not in %s, which has %s",
                     view_describe_cell(context, &binder->joined[index], coding.first_cells.items[stranger]),
                     cell_quote(context, coding.labels.items[stranger]), dim->name,
                     dim->labels ? cell_quote_list(context, dim->labels, dim->size)
                                 : context_format(context, "the positions 0 to %ld", dim->size - 1));
    set_positions(binder, index, &coding, positions);
}

/* The marks of the rows whose label is marked. */
static double *mark_rows(Context *context, const DataVariable *factor, const double *marks,
                         const Choice *choice) {
    if (factor->rank != 1)
        context_fail(context, STATUS_USAGE, factor->location,
                     "%s %s: the factor %s must have one axis for that", choice->flag, choice->text,
                     factor->name);
    double *rows = NEW(context, double, factor->values.shape[0]);
    for (long i = 0; i < factor->values.shape[0]; i++)
        rows[i] = isnan(factor->values.data[i]) ? 0 : marks[(long)factor->values.data[i]];
    return rows;
}

static void intersect(Context *context, Dim *dim, const double *marks) {
    double *both = COPY(context, double, marks, dim->size);
    for (long i = 0; dim->held_out && i < dim->size; i++)
        both[i] *= dim->held_out[i];
    dim->held_out = both;
}

/* Marks positions in the dimension's mask. Labels of a factor stand for its rows, where the labels are only
 * made from those rows (to take) or have no observations of their own (to hold out). */
static void spread_marks(const Binder *binder, const Choice *choice, Dim *dim, const double *marks,
                         bool taking) {
    if (taking ? !is_made(binder, dim) : has_data_over(binder, dim, true) || rests_on(binder, dim, dim, 0)) {
        intersect(binder->context, dim, marks);
        return;
    }
    bool spread = false;
    for (long i = 0; i < binder->count; i++) {
        const DataVariable *factor = binder->supplies[i].variable;
        if (factor->levels == dim) {
            spread_marks(binder, choice, factor->dims[0], mark_rows(binder->context, factor, marks, choice),
                         taking);
            spread = true;
        }
    }
    if (!spread && !has_data_over(binder, dim, false))
        context_fail(binder->context, STATUS_USAGE, NOWHERE, "%s %s: no data lie over %s", choice->flag,
                     choice->text, dim->name);
    if (!spread)
        intersect(binder->context, dim, marks);
}

static void keep_marked(const Binder *binder, const Choice *choice, Dim *dim) {
    Context *context = binder->context;
    if (!dim->from_data)
        context_fail(
            context, STATUS_USAGE, dim->location,
            "--take %s: the model fixes the size of %s; slice the data instead, as in NAME=FILE:KEY[0:10]",
            choice->text, dim->name);
    LIST(long) kept = {0};
    LIST(const char *) labels = {0};
    for (long i = 0; i < dim->size; i++)
        if (dim->held_out[i] != 0) {
            PUSH(context, kept, i);
            if (dim->labels)
                PUSH(context, labels, dim->labels[i]);
        }
    if (!kept.count)
        context_fail(context, STATUS_INPUT, NOWHERE, "--take %s leaves nothing of %s", choice->text,
                     dim->name);
    for (Supply *supply = binder->supplies; supply < binder->supplies + binder->count; supply++) {
        if (supply->variable->levels == dim && !dim->labels)
            context_fail(context, STATUS_USAGE, NOWHERE, "--take %s would change the positions that %s holds",
                         choice->text, supply->variable->name);
        for (int axis = 0; axis < supply->view.rank; axis++)
            if (supply->variable->dims[axis] == dim)
                view_pick(context, &supply->view, axis, kept.items, kept.count);
    }
    runs_after_take(context, dim, kept.items, kept.count);
    dim->size = kept.count;
    dim->labels = labels.items;
    dim->held_out = NULL;
}

/* Choices of one dimension add up, and are handled with the first of them. Returns NULL for the others. */
static double *gather_marks(Context *context, const Choice *choices, long count, long index) {
    const Dim *dim = choices[index].dim;
    for (long i = 0; i < index; i++)
        if (choices[i].dim == dim)
            return NULL;
    if (dim->size == SIZE_UNKNOWN)
        context_fail(context, STATUS_USAGE, NOWHERE, "%s %s: no data lie over %s", choices[index].flag,
                     choices[index].text, dim->name);
    double *marks = NEW(context, double, dim->size);
    for (long i = index; i < count; i++)
        if (choices[i].dim == dim)
            choice_mark(context, &choices[i], marks);
    return marks;
}

/* The masks are free until the holdouts, so they carry the marks of a take. */
static void apply_takes(const Binder *binder, const Choice *takes, long count, bool of_made) {
    for (long i = 0; i < count; i++) {
        double *marks =
            is_made(binder, takes[i].dim) == of_made ? gather_marks(binder->context, takes, count, i) : NULL;
        if (!marks)
            continue;
        spread_marks(binder, &takes[i], takes[i].dim, marks, true);
        for (long j = 0; j < binder->dataset->dims.count; j++)
            if (binder->dataset->dims.items[j]->held_out)
                keep_marked(binder, &takes[i], binder->dataset->dims.items[j]);
        if (of_made)
            make_dims(binder);
    }
}

static void apply_holdouts(const Binder *binder, const Choice *holdouts, long count) {
    for (long i = 0; i < count; i++) {
        double *marks = gather_marks(binder->context, holdouts, count, i);
        if (marks)
            spread_marks(binder, &holdouts[i], holdouts[i].dim, marks, false);
    }
    bool everything = count > 0;
    for (long i = 0; i < binder->dataset->dims.count; i++) {
        const Dim *dim = binder->dataset->dims.items[i];
        double held = 0;
        for (long j = 0; dim->held_out && j < dim->size; j++)
            held += dim->held_out[j];
        if (dim->held_out && held == 0)
            context_fail(binder->context, STATUS_INPUT, NOWHERE,
                         "the holdouts have no position of %s in common", dim->name);
        everything &= !dim->held_out || held == (double)dim->size;
    }
    if (everything)
        context_fail(binder->context, STATUS_INPUT, NOWHERE, "--holdout %s leaves nothing to fit",
                     holdouts[0].text);
}

static void read_values(const Binder *binder) {
    bool valid = true;
    for (long i = 0; i < binder->count; i++) {
        DataVariable *variable = binder->supplies[i].variable;
        if (variable->levels)
            continue;
        set_values(binder, i, view_numbers(binder->context, &binder->joined[i], variable->location).data);
        valid &= variable->values.data && values_check(binder->context, variable);
    }
    if (!valid)
        context_abandon(binder->context, STATUS_INPUT);
    for (long i = 0; i < binder->dataset->dims.count; i++) {
        Dim *dim = binder->dataset->dims.items[i];
        if (!dim->labels && dim->size != SIZE_UNKNOWN)
            dim->labels =
                numbering_labels(binder->context, binder->dataset, binder->supplies, dim, &dim->size);
    }
    for (long i = 0; i < binder->count; i++) {
        const Dim *levels = binder->supplies[i].variable->levels;
        if (levels && !is_made(binder, levels))
            code_into_settled(binder, i);
    }
}

static Choice *parse_choices(Context *context, const Dataset *dataset, const char *flag,
                             const char *const *texts, long count) {
    Choice *choices = NEW(context, Choice, count);
    for (long i = 0; i < count; i++)
        choices[i] = choice_parse(context, dataset, flag, texts[i]);
    return choices;
}

/* Ratings that nobody gave leave no cut between the others. */
static bool holds_outcomes(const Dataset *dataset, const Dim *dim) {
    for (long i = 0; i < dataset->variables.count; i++)
        if (dataset->variables.items[i]->levels == dim && dataset->variables.items[i]->observed)
            return true;
    return false;
}

void supplies_bind(Context *context, Dataset *dataset, Supply *supplies, const DataRequest *request) {
    long count = dataset->variables.count;
    Binder binder = {
        context, dataset, supplies, count, NEW(context, View, count), {0}, NULL, request->take_count > 0};
    const Choice *takes = parse_choices(context, dataset, "--take", request->takes, request->take_count);
    const Choice *holdouts =
        parse_choices(context, dataset, "--holdout", request->holdouts, request->holdout_count);
    for (long i = 0; i < count; i++)
        list_made(&binder, supplies[i].variable->levels);
    settle_dims(&binder);
    apply_takes(&binder, takes, request->take_count, false);
    make_dims(&binder);
    apply_takes(&binder, takes, request->take_count, true);
    read_values(&binder);
    for (long i = 0; i < dataset->dims.count; i++)
        if (!holds_outcomes(dataset, dataset->dims.items[i]))
            runs_from_labels(context, dataset->dims.items[i], 0);
    apply_holdouts(&binder, holdouts, request->holdout_count);
    dataset_withhold(context, dataset);
}

void dataset_bind(Context *context, Dataset *dataset, const DataRequest *request) {
    supplies_bind(context, dataset, supplies_find(context, dataset, request, false), request);
}

static long known_size(Context *context, const Dim *dim) {
    if (dim->size == SIZE_UNKNOWN)
        context_fail(context, STATUS_INPUT, dim->location, "no data give the size of %s; write --set %s=SIZE",
                     dim->name, dim->name);
    return dim->size;
}

static void leave_missing(Context *context, DataVariable *variable) {
    if (!variable->observed)
        context_fail(context, STATUS_INPUT, variable->location,
                     "no data were given for %s, which is not observed and so cannot be drawn",
                     variable->name);
    if (variable->levels)
        known_size(context, variable->levels);
    double cells = 1;
    for (int axis = 0; axis < variable->rank; axis++)
        cells *= (double)(variable->values.shape[axis] = known_size(context, variable->dims[axis]));
    if (cells * sizeof(double) > memory_limit() / 4)
        context_fail(context, STATUS_INPUT, variable->location,
                     "%s would have %.3g cells, which do not fit in memory", variable->name, cells);
    variable->values.rank = variable->rank;
    variable->values.data = NEW(context, double, (long)cells);
    for (long i = 0; i < (long)cells; i++)
        variable->values.data[i] = NAN;
}

bool dataset_bind_covariates(Context *context, Dataset *dataset, const DataRequest *request) {
    Supply *supplies = supplies_find(context, dataset, request, true);
    Dataset given = {.dims = dataset->dims};
    for (long i = 0; i < dataset->variables.count; i++)
        if (supplies[i].file) {
            supplies[given.variables.count] = supplies[i];
            PUSH(context, given.variables, dataset->variables.items[i]);
        }
    supplies_bind(context, &given, supplies, request);
    for (long i = 0; i < dataset->variables.count; i++)
        if (!dataset->variables.items[i]->values.data)
            leave_missing(context, dataset->variables.items[i]);
    return given.variables.count < dataset->variables.count;
}
