#include "runtime/io/labels.h"

#include "runtime/io/bind.h"
#include "runtime/io/cell.h"

#include <string.h>

long label_index_add(Context *context, LabelIndex *index, const char *label) {
    const char *key = cell_label(context, label, '.');
    long number = table_add(context, &index->table, key, strlen(key));
    if (number == index->firsts.count)
        PUSH(context, index->firsts, index->count);
    index->count++;
    return index->firsts.items[number];
}

long label_index_find(Context *context, const LabelIndex *index, const char *label) {
    const char *key = cell_label(context, label, '.');
    long number = table_find(&index->table, key, strlen(key));
    return number < 0 ? -1 : index->firsts.items[number];
}

LabelIndex label_index_of(Context *context, const char *const *labels, long count) {
    LabelIndex index = {0};
    for (long i = 0; i < count; i++)
        label_index_add(context, &index, labels[i]);
    return index;
}

bool labels_are_distinct(Context *context, const char *const *labels, long count) {
    LabelIndex index = {0};
    long i = 0;
    while (i < count && label_index_add(context, &index, labels[i]) == i)
        i++;
    table_release(context, &index.table);
    context_release(context, index.firsts.items);
    return i == count;
}

long *labels_match(Context *context, const Dim *dim, const char *dim_source, const char *const *offered,
                   long count, const char *source) {
    long same = 0;
    while (same < MIN(count, dim->size) && !strcmp(dim->labels[same], offered[same]))
        same++;
    if (same == count && same == dim->size)
        return NULL;
    LabelIndex index = label_index_of(context, offered, count);
    long *positions = NEW(context, long, dim->size);
    long absent = -1;
    long found = 0;
    for (long i = dim->size - 1; i >= 0; i--) {
        positions[i] = label_index_find(context, &index, dim->labels[i]);
        found += positions[i] >= 0;
        absent = positions[i] < 0 ? i : absent;
    }
    if (!found) {
        if (count == dim->size)
            context_report(
                context, SEVERITY_WARNING, dim->location,
                "%s and %s share no label of %s (they begin %s and %s), so they are matched by position",
                dim_source, source, dim->name, cell_quote(context, dim->labels[0]),
                cell_quote(context, offered[0]));
        return NULL;
    }
    if (absent >= 0)
        context_fail(context, STATUS_INPUT, dim->location, "%s has the label %s in %s, but not in %s",
                     dim->name, cell_quote(context, dim->labels[absent]), dim_source, source);
    if (index.firsts.count < count || !labels_are_distinct(context, dim->labels, dim->size))
        context_fail(
            context, STATUS_INPUT, dim->location,
            "the labels of %s repeat, and %s and %s have them in different orders; make them distinct",
            dim->name, dim_source, source);
    return positions;
}

Choice choice_parse(Context *context, const Dataset *dataset, const char *flag, const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        context_fail(context, STATUS_USAGE, NOWHERE, "%s %s: write DIM=A:B or DIM=label,label", flag, text);
    const char *name = context_format(context, "%.*s", (int)(equals - text), text);
    Dim *dim = dataset_find_dim(dataset, name);
    if (dim)
        return (Choice){flag, text, dim, equals + 1};
    LIST(const char *) names = {0};
    for (long i = 0; i < dataset->dims.count; i++)
        if (dataset->dims.items[i]->name)
            PUSH(context, names, dataset->dims.items[i]->name);
    context_fail(context, STATUS_USAGE, NOWHERE, "%s %s: the model has no dimension %s; it has %s", flag,
                 text, cell_quote(context, name), cell_quote_list(context, names.items, names.count));
}

static void mark_range(Context *context, const Choice *choice, char *text, double *marks) {
    const Dim *dim = choice->dim;
    const char *from = strsep(&text, ":");
    long first = 0;
    long end = dim->size;
    bool well_formed =
        (!*from || cell_integer(from, &first)) && (!text || !*text || cell_integer(text, &end));
    if (!well_formed || first < 0 || (text && *text && end <= first))
        context_fail(context, STATUS_USAGE, NOWHERE,
                     "%s %s: a range is A:B, whole numbers with 0 <= A < B; it includes A and not B",
                     choice->flag, choice->text);
    end = text ? end : first + 1;
    if (first >= dim->size || end > dim->size)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s %s: %s has only %ld positions, 0:%ld", choice->flag,
                     choice->text, dim->name, dim->size, dim->size);
    for (long i = first; i < end; i++)
        marks[i] = 1;
}

void choice_mark(Context *context, const Choice *choice, double *marks) {
    const Dim *dim = choice->dim;
    LabelIndex index = label_index_of(context, dim->labels, dim->labels ? dim->size : 0);
    const char *separators = label_index_find(context, &index, choice->positions) < 0 ? "," : "";
    for (char *list = context_format(context, "%s", choice->positions); list;) {
        char *item = strsep(&list, separators);
        long position = label_index_find(context, &index, item);
        if (position >= 0)
            marks[position] = 1;
        else if (strchr(item, ':') || (!dim->labels && cell_integer(item, &position)))
            mark_range(context, choice, item, marks);
        else
            context_fail(context, STATUS_INPUT, NOWHERE, "%s %s: %s has no label %s; %s%s", choice->flag,
                         choice->text, dim->name, cell_quote(context, item),
                         dim->labels ? "it has " : "the data give it none, so write A:B",
                         cell_quote_list(context, dim->labels, index.count));
    }
    if (!dim->labels || index.firsts.count == index.count || strchr(choice->positions, ':'))
        return;
    for (long i = 0; i < dim->size; i++) /* a label that repeats is chosen wherever it occurs */
        if (marks[label_index_find(context, &index, dim->labels[i])] != 0)
            marks[i] = 1;
}
