#include "runtime/io/argument.h"

#include "runtime/io/cell.h"
#include "runtime/io/labels.h"

#include <string.h>
#include <unistd.h>

static char *prefix(Context *context, const char *text, const char *end) {
    return context_format(context, "%.*s", (int)(end - text), text);
}

static char *trim(char *text) {
    text += strspn(text, " ");
    for (char *end = text + strlen(text); end > text && end[-1] == ' ';)
        *--end = 0;
    return text;
}

/* Paths may have colons of their own, so the longest one that exists wins. */
const char *argument_path_end(Context *context, const char *source) {
    for (const char *end = source + strlen(source); end > source; end--)
        if ((!*end || *end == ':') && !access(prefix(context, source, end), F_OK))
            return end;
    return source + strcspn(source, ":");
}

static long *range(Context *context, long first, long step, long count) {
    long *positions = NEW(context, long, count);
    for (long i = 0; i < count; i++)
        positions[i] = first + i * step;
    return positions;
}

static _Noreturn void fail_slice(Context *context, const Supply *supply) {
    context_fail(context, STATUS_USAGE, NOWHERE,
                 "%s has a malformed slice; write it as in NumPy, such as [0:100, ::2, 3]", supply->source);
}

/* One end of a slice, clipped as NumPy does. */
static long slice_end(Context *context, const Supply *supply, char *text, long size, long step, long absent) {
    long end;
    if (!text || !*(text = trim(text)))
        return absent;
    if (!cell_integer(text, &end))
        fail_slice(context, supply);
    end += end < 0 ? size : 0;
    return step > 0 ? MIN(MAX(end, 0), size) : MIN(MAX(end, -1), size - 1);
}

static void slice_axis(Context *context, Supply *supply, int axis, char *text) {
    long size = supply->view.axes[axis].size;
    char *from = strsep(&text, ":");
    char *to = strsep(&text, ":");
    long step = 1;
    if (text && *(text = trim(text)) && (!cell_integer(text, &step) || !step))
        fail_slice(context, supply);
    long first = slice_end(context, supply, from, size, step, step > 0 ? 0 : size - 1);
    long last = slice_end(context, supply, to, size, step, step > 0 ? size : -1);
    long count = (last - first + step + (step > 0 ? -1 : 1)) / step;
    if (count <= 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is empty: the slice leaves none of %ld positions",
                     supply->source, size);
    if (count < size || step != 1)
        view_pick(context, &supply->view, axis, range(context, first, step, count), count);
}

static void index_axis(Context *context, Supply *supply, int axis, const char *text) {
    long size = supply->view.axes[axis].size;
    long index;
    if (!cell_integer(text, &index))
        fail_slice(context, supply);
    if (index < -size || index >= size)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s: the index %ld is outside an axis of size %ld",
                     supply->source, index, size);
    view_index(&supply->view, axis, index < 0 ? index + size : index);
}

static void apply_slices(Context *context, Supply *supply, char *list) {
    const char *shape = view_describe_shape(context, &supply->view);
    for (int axis = 0; list;) {
        char *item = trim(strsep(&list, ","));
        if (!strcmp(item, "...")) {
            int later = list != NULL;
            for (const char *at = list; at && *at; at++)
                later += *at == ',';
            axis = MAX(axis, supply->view.rank - later);
        } else if (axis >= supply->view.rank) {
            context_fail(context, STATUS_INPUT, NOWHERE, "%s has too many indices for an array that is %s",
                         supply->source, shape);
        } else if (strchr(item, ':')) {
            slice_axis(context, supply, axis++, item);
        } else {
            index_axis(context, supply, axis, item);
        }
    }
}

static void apply_suffixes(Context *context, Supply *supply, const char *text) {
    while (*text) {
        const char *end = strchr(text, ']');
        if (!strncmp(text, ".T", 2)) {
            view_transpose(&supply->view);
            text += 2;
        } else if (*text == '[' && end) {
            apply_slices(context, supply, prefix(context, text + 1, end));
            text = end + 1;
        } else {
            fail_slice(context, supply);
        }
    }
}

/* Suffixes come off one at a time, since a column may itself be called "theta[1]". */
static const char *key_end(Context *context, const DataFile *file, const char *key) {
    const char *end = key + strlen(key);
    while (end > key && data_file_find(context, file, prefix(context, key, end)) < 0) {
        const char *bracket = memrchr(key, '[', (size_t)(end - key));
        if (end - key >= 2 && !strncmp(end - 2, ".T", 2))
            end -= 2;
        else if (bracket && (end[-1] == ']' || !strchr(bracket, ']')))
            end = bracket;
        else
            break;
    }
    return end;
}

static long find_key(Context *context, const DataFile *file, const char *key) {
    long index = data_file_find(context, file, key);
    if (index < 0 && file->table && cell_integer(key, &index) && index >= file->table->shape[1])
        index = -1;
    if (index < 0)
        context_fail(context, STATUS_INPUT, NOWHERE, "there is no %s %s: %s",
                     file->table ? "column" : "array", cell_quote(context, key),
                     data_file_contents(context, file));
    return index;
}

static View view_of_columns(Context *context, const DataFile *file, char *keys) {
    View view = view_of(file->table);
    LIST(long) columns = {0};
    if (!*keys) {
        long first = file->table->leading_labels ? 1 : file->table->leading_index;
        columns.count = file->table->shape[1] - first;
        columns.items = range(context, first, 1, columns.count);
    } else {
        const char *separators = data_file_find(context, file, keys) < 0 ? "," : "";
        while (keys)
            PUSH(context, columns, find_key(context, file, trim(strsep(&keys, separators))));
    }
    view_pick(context, &view, 1, columns.items, columns.count);
    return view;
}

Supply argument_read(Context *context, DataFiles *files, const char *name, const char *source) {
    const char *path_end = argument_path_end(context, source);
    if (path_end == source)
        context_fail(context, STATUS_USAGE, NOWHERE, "%s=%s names no file; write %s=FILE or %s=FILE:KEY",
                     name, source, name, name);
    DataFile *file = data_files_open(context, files, prefix(context, source, path_end));
    const char *rest = path_end + (*path_end == ':');
    const char *suffixes = key_end(context, file, rest);
    char *key = prefix(context, rest, suffixes);
    Supply supply = {.file = file, .source = source, .whole_table = file->table && !*key};
    if (file->table)
        supply.view = view_of_columns(context, file, key);
    else if (!*key && file->names.count - file->aliases == 1)
        supply.view = data_file_view(context, file, 0);
    else if (!*key && file->spike_times && data_file_find(context, file, name) < 0)
        supply.view = data_file_view(context, file, find_key(context, file, file->spike_times));
    else
        supply.view = data_file_view(context, file, find_key(context, file, *key ? key : name));
    apply_suffixes(context, &supply, suffixes);
    return supply;
}

/* An axis whose dimension has labels is put in their order, if the file has labels too. */
static void order_by_labels(Context *context, const Dataset *dataset, Supply *supply, int axis) {
    const Dim *dim = supply->variable->dims[axis];
    const char **labels = dim->labels ? supply_labels(context, dataset, supply, axis, true) : NULL;
    const long *order =
        labels ? labels_match(context, dim, "the data", labels, supply->view.axes[axis].size, supply->source)
               : NULL;
    if (order)
        view_pick(context, &supply->view, axis, order, dim->size);
}

Array data_read_array(Context *context, DataFiles *files, const Dataset *dataset, DataVariable *variable,
                      const char *source) {
    Supply supply = argument_read(context, files, variable->name, source);
    supply.variable = variable;
    supply_drop_key_column(context, dataset, &supply);
    View *view = &supply.view, wanted = {.rank = variable->rank};
    bool fits = view_squeeze(view, variable->rank);
    for (int i = 0; i < variable->rank; i++) {
        if (fits)
            order_by_labels(context, dataset, &supply, i);
        wanted.axes[i].size = variable->dims[i]->size;
        fits = fits && wanted.axes[i].size == view->axes[i].size;
    }
    if (!fits)
        context_fail(context, STATUS_INPUT, NOWHERE, "%s is %s, but %s is %s", variable->name,
                     view_describe_shape(context, &wanted), source, view_describe_shape(context, view));
    return view_require_numbers(context, view);
}
