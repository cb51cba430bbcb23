#include "runtime/report/contents.h"

#include "runtime/io/cell.h"
#include "runtime/io/layout.h"
#include "runtime/io/sparse.h"
#include "runtime/io/store.h"
#include "runtime/support/table.h"

#include <math.h>
#include <string.h>

enum { MOST_CELLS = 1 << 22, LABELS_SHOWN = 3 }; /* where a format can tell, a larger array is not read */

typedef struct {
    Context *context;
    DataFile *file;
    long index;
    View view;
    const char *holds;
} Item;

static const char *describe_labels(Context *context, const View *view) {
    Table distinct = {0};
    const char *first[LABELS_SHOWN];
    for (long i = 0, size = view_size(view); i < size; i++) {
        const char *text = store_text(view->store, view_cell(view, i));
        long number = table_add(context, &distinct, text, strlen(text));
        if (number < LABELS_SHOWN)
            first[number] = text;
    }
    long count = distinct.entries.count;
    table_release(context, &distinct);
    return context_format(context, "%s: %s%s", layout_count(context, count, "label"),
                          cell_quote_list(context, first, MIN(count, LABELS_SHOWN)),
                          count > LABELS_SHOWN ? "..." : "");
}

static const char *describe_cells(Context *context, const View *view) {
    if (view->store->sparse)
        return context_format(context, "a sparse matrix with %s",
                              layout_count(context, view->store->sparse->count, "stored value"));
    long messages = context->messages.count, size = view_size(view), missing = 0;
    const double *numbers = view_numbers(context, view, NOWHERE).data;
    context->messages.count = messages;
    if (!numbers)
        return describe_labels(context, view);
    double low = INFINITY, high = -INFINITY;
    bool whole = true;
    for (long i = 0; i < size; i++) {
        missing += isnan(numbers[i]) != 0;
        low = numbers[i] < low ? numbers[i] : low;
        high = numbers[i] > high ? numbers[i] : high;
        whole &= isnan(numbers[i]) || numbers[i] == floor(numbers[i]);
    }
    if (numbers != view->store->cells)
        context_release(context, numbers);
    if (missing == size)
        return "only missing values";
    const char *gaps = missing ? context_format(context, "; %ld missing", missing) : "";
    if (view_holds_dates(view))
        return context_format(context, "dates from %s to %s%s", cell_spell_date(context, low, NULL),
                              cell_spell_date(context, high, NULL), gaps);
    return context_format(context, "%s from %.6g to %.6g%s", whole ? "whole numbers" : "numbers", low, high,
                          gaps);
}

static void describe_item(void *state) {
    Item *item = state;
    Context *context = item->context;
    DataFile *file = item->file;
    const Store *store = data_file_outline(file, item->index);
    if (store && store_size(store) > MOST_CELLS) {
        item->view = view_of(store);
        item->holds = store->sparse                    ? describe_cells(context, &item->view)
                      : store->element == ELEMENT_TEXT ? "labels"
                                                       : "numbers";
        return;
    }
    item->view = data_file_view(context, file, item->index);
    if (file->table)
        view_squeeze(&item->view, 1);
    store = item->view.store;
    item->holds = describe_cells(context, &item->view);
    if (store->runs)
        item->holds = context_format(context, "%s; %ld elements, end to end along axis %d", item->holds,
                                     store->runs->count, store->runs->axis);
    else if (store->stacked)
        item->holds = context_format(context, "%s; %ld elements, stacked", item->holds, store->shape[0]);
}

json_t *contents_list(Context *context, DataFile *file) {
    json_t *contents = document_create(context, "{s[]}", "arrays");
    for (long i = 0; i < (file->table ? file->table->shape[1] : file->names.count); i++) {
        Item item = {.context = context, .file = file, .index = i};
        long messages = context->messages.count;
        if (context_attempt(context, describe_item, &item) != STATUS_OK) {
            item.holds = context->messages.count > messages ? context->messages.items[messages].text : "";
            context->messages.count = messages;
        }
        const char *name = file->names.count ? file->names.items[i] : context_format(context, "%ld", i);
        json_t *entry = document_append(context, json_object_get(contents, "arrays"), "{ss s[] ss}", "name",
                                        name, "shape", "holds", item.holds);
        for (int axis = 0; axis < item.view.rank; axis++)
            document_append(context, json_object_get(entry, "shape"), "I",
                            (json_int_t)item.view.axes[axis].size);
    }
    return contents;
}

void contents_write(Context *context, const json_t *contents, Text *text) {
    const json_t *arrays = json_object_get(contents, "arrays");
    Columns columns = {.context = context, .alignment = "lll"};
    for (size_t i = 0; i < json_array_size(arrays); i++) {
        const json_t *entry = json_array_get(arrays, i), *sizes = json_object_get(entry, "shape");
        Text shape = {0};
        for (size_t axis = 0; axis < json_array_size(sizes); axis++)
            text_append(context, &shape, "%s%ld", axis ? " x " : "",
                        (long)json_integer_value(json_array_get(sizes, axis)));
        columns_add_text(&columns, document_string(entry, "name"));
        columns_add_text(&columns, text_string(&shape));
        columns_add_text(&columns, document_string(entry, "holds"));
    }
    columns_write(&columns, "name|shape|holds", text);
}
