#include "compiler/api/assign.h"

#include "compiler/api/job.h"
#include "compiler/api/stack.h"
#include "runtime/io/labels.h"
#include "runtime/io/npz.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* Reads the value of one NAME=VALUE. */
typedef struct {
    Context *context;
    const Variable *variable;
    const char *prefix; /* of messages */
    const char *rest;
    double *next;
} Reader;

static const Dim *levels_of(const Variable *variable) {
    return variable->type.support == SUPPORT_POSITION ? variable->type.levels : NULL;
}

/* A label wins over the position that it may look like. */
static bool read_scalar(const Variable *variable, const char *word, double *number) {
    const Dim *levels = levels_of(variable);
    for (long i = 0; levels && levels->labels && i < levels->size; i++)
        if (strcmp(levels->labels[i], word) == 0) {
            *number = (double)i;
            return true;
        }
    return options_number(word, number);
}

static bool accept(Reader *reader, char mark) {
    reader->rest += strspn(reader->rest, " \t\n");
    if (*reader->rest != mark)
        return false;
    reader->rest += mark != 0;
    return true;
}

static _Noreturn void refuse_shape(const Reader *reader) {
    Axes axes = reader->variable->axes;
    Text shape = {0};
    for (int i = 0; i < axes.count; i++)
        text_append(reader->context, &shape, "%s%ld (%s)", i ? " lists of " : ", or a list of ",
                    axes.at[i]->extent,
                    axes.at[i]->dim && axes.at[i]->dim->name ? axes.at[i]->dim->name : "nameless");
    context_fail(reader->context, STATUS_USAGE, NOWHERE, "%s: the shape is wrong; give one value%s",
                 reader->prefix, text_string(&shape));
}

static void read_item(Reader *reader) {
    bool quoted = accept(reader, '"');
    int length = (int)strcspn(reader->rest, quoted ? "\"" : ",[] \t\n");
    const char *word = context_format(reader->context, "%.*s", length, reader->rest);
    reader->rest += length;
    if (quoted ? !accept(reader, '"') : length == 0)
        refuse_shape(reader);
    if (!read_scalar(reader->variable, word, reader->next++))
        context_fail(reader->context, STATUS_USAGE, NOWHERE, "%s: `%s` is not a finite number%s",
                     reader->prefix, word, levels_of(reader->variable) ? " or a label" : "");
}

static void read_list(Reader *reader, int depth) {
    Axes axes = reader->variable->axes;
    if (depth == axes.count) {
        read_item(reader);
        return;
    }
    for (long i = 0; i < axes.at[depth]->extent; i++) {
        if (!accept(reader, i ? ',' : '['))
            refuse_shape(reader);
        read_list(reader, depth + 1);
    }
    if (!accept(reader, ']') || (depth == 0 && !accept(reader, 0)))
        refuse_shape(reader);
}

static const double *read_file(const Study *study, const Reader *reader) {
    const Variable *variable = reader->variable;
    DataVariable wanted = {.name = variable->name, .rank = variable->axes.count};
    for (int i = 0; i < variable->axes.count; i++) {
        const Axis *axis = variable->axes.at[i];
        wanted.dims[i] =
            axis->dim ? (Dim *)axis->dim : COPY(study->context, Dim, &(Dim){.size = axis->extent}, 1);
    }
    Array array = data_read_array(study->context, study->files, study->dataset, &wanted, reader->rest);
    for (long i = 0, size = array_size(&array); i < size; i++)
        if (!isfinite(array.data[i]))
            context_fail(study->context, STATUS_INPUT, NOWHERE, "%s: entry %ld of %s is missing or infinite",
                         reader->prefix, i, reader->rest);
    return array.data;
}

static const double *read_value(const Study *study, const Variable *variable, const char *flag,
                                const char *text) {
    Context *context = study->context;
    Reader reader = {context, variable, context_format(context, "--%s %s", flag, variable->name), text, NULL};
    double scalar;
    bool is_scalar = read_scalar(variable, text, &scalar);
    if (!is_scalar && text[0] != '[') {
        if (!strpbrk(text, "./:"))
            context_fail(context, STATUS_USAGE, NOWHERE,
                         "%s: `%s` is not a finite number, a list in brackets or FILE:KEY", reader.prefix,
                         text);
        return read_file(study, &reader);
    }
    long size = axes_size(variable->axes);
    double *numbers = reader.next = NEW(context, double, size);
    if (!is_scalar)
        read_list(&reader, 0);
    for (long i = 0; is_scalar && i < size; i++)
        numbers[i] = scalar;
    return numbers;
}

static bool is_function(const Variable *variable) { return variable->role == ROLE_LATENT && !variable->law; }

static Variable *find_variable(Context *context, const Model *model, const char *flag, const char *name) {
    Strings names = {0};
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        if (is_function(variable))
            continue;
        if (strcmp(variable->name, name) == 0)
            return variable;
        PUSH(context, names, variable->name);
    }
    context_fail(context, STATUS_USAGE, NOWHERE, "--%s: `%s` is not a param or a latent array%s", flag, name,
                 job_hint(context, name, names));
}

const Value *assign_source(const Variable *variable, const Value *values, long count) {
    for (long i = 0; i < count && !is_function(variable); i++)
        if (strcmp(values[i].name, variable->name) == 0 && values[i].estimate.rank == variable->axes.count &&
            !values[i].levels == !levels_of(variable))
            return &values[i];
    return NULL;
}

static bool both_labelled(const Dim *a, const Dim *b) { return a && b && a->labels && b->labels; }

/* For each of `count` positions in `to`, the one among `available` in `from` that it matches, or -1. */
static long *match_positions(Context *context, const Dim *to, long count, const Dim *from, long available,
                             bool by_label) {
    long *matches = NEW(context, long, count);
    by_label = by_label && both_labelled(to, from);
    Table labels = {0};
    for (long i = available - 1; by_label && i >= 0; i--)
        *table_value(context, &labels, from->labels[i], strlen(from->labels[i])) = (void *)&from->labels[i];
    for (long i = 0; i < count; i++) {
        matches[i] = i < available ? i : -1;
        if (!by_label ||
            (i < available && strcmp(to->labels[i], from->labels[i]) == 0)) /* labels may repeat */
            continue;
        const char **label =
            (const char **)*table_value(context, &labels, to->labels[i], strlen(to->labels[i]));
        matches[i] = label ? label - from->labels : -1;
    }
    table_release(context, &labels);
    return matches;
}

static double *copy_matches(double *to, const double *from, Axes axes, const Array *shape,
                            long *const *matches, int depth, long offset) {
    if (depth == axes.count) {
        *to = offset < 0 ? NAN : from[offset];
        return to + 1;
    }
    for (long i = 0; i < axes.at[depth]->extent; i++) {
        long match = matches[depth][i];
        to = copy_matches(to, from, axes, shape, matches, depth + 1,
                          offset < 0 || match < 0 ? -1 : offset * shape->shape[depth] + match);
    }
    return to;
}

Carried assign_carry(Context *context, const Variable *variable, const Value *value, bool by_label) {
    static const Dim nameless = {.name = "a nameless axis"};
    Axes axes = variable->axes;
    Carried carried = {0};
    long *matches[MAX_RANK], size = axes_size(axes);
    for (int i = 0; i < axes.count; i++) {
        const Axis *axis = axes.at[i];
        matches[i] = match_positions(context, axis->dim, axis->extent, value->dims[i],
                                     value->estimate.shape[i], by_label);
        for (long j = 0; j < axis->extent; j++)
            if (matches[i][j] < 0)
                carried.grown = axis->dim && axis->dim->name ? axis->dim : &nameless;
    }
    double *numbers = NEW(context, double, size);
    copy_matches(numbers, value->estimate.data, axes, &value->estimate, matches, 0, 0);
    const Dim *levels = levels_of(variable);
    if (by_label && levels) {
        const long *renamed =
            match_positions(context, value->levels, value->levels->size, levels, levels->size, true);
        for (long i = 0; i < size; i++)
            if (!isnan(numbers[i])) {
                long level = renamed[(long)numbers[i]];
                numbers[i] = level < 0 ? NAN : (double)level;
                carried.grown = level < 0 ? levels : carried.grown;
            }
    }
    carried.numbers = numbers;
    return carried;
}

/* Without labels, another size means other things. */
static bool sizes_agree(const Variable *variable, const Value *value) {
    for (int i = 0; i < variable->axes.count; i++) {
        const Axis *axis = variable->axes.at[i];
        if (axis->extent != value->estimate.shape[i] && !both_labelled(axis->dim, value->dims[i]))
            return false;
    }
    const Dim *levels = levels_of(variable);
    return !levels || levels->size == value->levels->size || both_labelled(levels, value->levels);
}

/* Of a fit made with --by, the values of the study's own label. */
static Values earlier_values(const Study *study, const FitRecord *record) {
    const Value *objective = fit_record_find(record, "objective");
    const Dim *labels = objective && objective->estimate.rank == 1 ? objective->dims[0] : NULL;
    if (!study->label || !labels || !labels->labels ||
        strcmp(labels->name, document_string(record->info, "by")) != 0)
        return (Values){record->values.items, record->values.count, 0};
    LabelIndex index = label_index_of(study->context, labels->labels, labels->size);
    long label = label_index_find(study->context, &index, study->label);
    return label < 0 ? (Values){0} : stack_part(study->context, record, label, NULL);
}

static void start_from_fit(const Study *study, Model *model, const char *directory) {
    Context *context = study->context;
    Values values = earlier_values(study, fit_record_load(context, directory, true));
    model->earlier = values.items;
    model->earlier_count = values.count;
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        if (variable->held)
            continue;
        const Value *value = assign_source(variable, values.items, values.count);
        Carried carried = value && sizes_agree(variable, value) ? assign_carry(context, variable, value, true)
                                                                : (Carried){0};
        if (carried.numbers && !carried.grown)
            variable->initial = carried.numbers;
        else if (variable->role == ROLE_PARAM)
            context_report(context, SEVERITY_WARNING, NOWHERE,
                           "--init %s has no `%s` with the same positions, so that param starts afresh",
                           directory, variable->name);
    }
}

void assign_held(const Study *study, Model *model, bool latents_too) {
    Context *context = study->context;
    for (long i = 0; i < study->declarations->held.count; i++) {
        Setting setting = study->declarations->held.items[i];
        Variable *variable = find_variable(context, model, "set", setting.name);
        if (variable->role == ROLE_LATENT && !latents_too)
            context_fail(
                context, STATUS_USAGE, NOWHERE,
                "--set: `%s` is a latent, which only a simulation from the priors can hold; make it a param",
                setting.name);
        variable->held = read_value(study, variable, "set", setting.value);
    }
}

/* Some rules only take a hint from a start, and would pass over one that is impossible. The planner checks
 * the starts of continuous params. */
static void require_possible(Context *context, const Variable *variable) {
    const Dim *levels = levels_of(variable);
    Support support = variable->type.support;
    double most = levels ? (double)levels->size - 1 : 1;
    for (long i = 0, size = axes_size(variable->axes); i < size; i++) {
        double start = variable->initial[i];
        bool whole = start == floor(start) || (!levels && variable->role == ROLE_LATENT);
        if ((levels || support == SUPPORT_BINARY) && !(start >= 0 && start <= most && whole))
            context_fail(context, STATUS_INPUT, variable->location,
                         "the start of %s is %g, but must be a whole number from 0 to %g", variable->name,
                         start, most);
        if (support == SUPPORT_POSITIVE && variable->role == ROLE_LATENT && start <= 0)
            context_fail(context, STATUS_INPUT, variable->location,
                         "the start of %s is %g, but must be above 0", variable->name, start);
    }
}

static void apply_starts(const Study *study, Model *model) {
    Context *context = study->context;
    for (long i = 0; i < study->options.init.count; i++) {
        const char *start = study->options.init.items[i];
        if (!strchr(start, '=') || access(start, F_OK) == 0) {
            start_from_fit(study, model, start);
            continue;
        }
        Setting setting = options_split(context, "init", start);
        Variable *variable = find_variable(context, model, "init", setting.name);
        variable->initial = read_value(study, variable, "init", setting.value);
        require_possible(context, variable);
    }
}

/* A fit saves each start as NAME, and the values of a fit that it started from under these prefixes. */
static const char EARLIER[] = "earlier/", EARLIER_SD[] = "earlier_sd/",
                  EARLIER_PROBABILITY[] = "earlier_prob/";

static void keep_start(Study *study, const char *prefix, const char *name, Array shape,
                       const double *numbers) {
    shape.data = (double *)numbers;
    if (numbers)
        PUSH(study->context, study->starts,
             (NamedArray){context_format(study->context, "%s%s", prefix, name), shape});
}

static void keep_starts(Study *study, const Model *model) {
    for (long i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        keep_start(study, "", variable->name, (Array){1, {axes_size(variable->axes)}, NULL},
                   variable->initial);
    }
    for (const Value *value = model->earlier; value < model->earlier + model->earlier_count; value++) {
        keep_start(study, EARLIER, value->name, value->estimate, value->estimate.data);
        keep_start(study, EARLIER_SD, value->name, value->estimate, value->sd);
        keep_start(study, EARLIER_PROBABILITY, value->name, value->probability, value->probability.data);
    }
}

typedef struct {
    const Study *study;
    Model *model;
    bool with_held;
} Assignment;

static void assign(void *argument) {
    const Assignment *assignment = argument;
    if (assignment->with_held)
        assign_held(assignment->study, assignment->model, false);
    apply_starts(assignment->study, assignment->model);
}

/* The studies of a column's labels share their files. A failure must not jump out of the critical section. */
static void assign_alone(Assignment assignment) {
    Status status;
#pragma omp critical(tacit_files)
    status = context_attempt(assignment.study->context, assign, &assignment);
    if (status != STATUS_OK)
        context_abandon(assignment.study->context, status);
}

void assign_options(Study *study, Model *model) {
    assign_alone((Assignment){study, model, true});
    keep_starts(study, model);
}

static Values load_earlier(Context *context, NpzReader *reader) {
    Values values = {0};
    for (long i = 0; i < npz_count(reader); i++) {
        if (strncmp(npz_name(reader, i), EARLIER, strlen(EARLIER)) != 0)
            continue;
        Value value = {npz_name(reader, i) + strlen(EARLIER),
                       .estimate = npz_read_numbers(reader, npz_name(reader, i))};
        Array sd = npz_read_numbers(reader, context_format(context, "%s%s", EARLIER_SD, value.name));
        value.sd = array_size(&sd) == array_size(&value.estimate) ? sd.data : NULL;
        value.probability =
            npz_read_numbers(reader, context_format(context, "%s%s", EARLIER_PROBABILITY, value.name));
        PUSH(context, values, value);
    }
    return values;
}

void assign_saved_starts(Study *study, Model *model) {
    Context *context = study->context;
    if (study->label) { /* the fits of a column's labels do not save theirs */
        assign_alone((Assignment){study, model, false});
        return;
    }
    const char *path = context_format(context, "%s/" FIT_STARTS, study->directory);
    if (access(path, F_OK) != 0)
        return;
    NpzReader *reader = npz_open(context, path);
    for (long i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        Array start = npz_read_numbers(reader, variable->name);
        variable->initial = array_size(&start) == axes_size(variable->axes) ? start.data : NULL;
    }
    Values earlier = load_earlier(context, reader);
    model->earlier = earlier.items;
    model->earlier_count = earlier.count;
}
