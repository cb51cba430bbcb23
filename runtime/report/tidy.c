#include "runtime/report/tidy.h"

#include "runtime/report/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *quoted(Context *context, const char *cell) {
    char *field = NEW(context, char, 2 * (long)strlen(cell) + 3), *at = field;
    for (*at++ = '"'; *cell; *at++ = *cell++)
        if (*cell == '"')
            *at++ = '"';
    *at = '"';
    return field;
}

/* A spreadsheet runs a cell that begins like a formula, quoted or not, unless an apostrophe comes first. */
static const char *label_field(Context *context, const char *label) {
    char *end;
    bool is_number = isfinite(strtod(label, &end)) && *end == 0;
    const char *cell = layout_printable(context, label, false), *first = cell + strspn(cell, " ");
    return quoted(context, *first && strchr("=+-@", *first) && !is_number
                               ? context_format(context, "'%s", cell)
                               : cell);
}

/* The field for each position, or NULL if positions are written as numbers. */
static const char **label_fields(Context *context, const Dim *dim) {
    if (!dim || !dim->labels)
        return NULL;
    const char **fields = NEW(context, const char *, dim->size);
    for (long i = 0; i < dim->size; i++)
        fields[i] = label_field(context, dim->labels[i]);
    return fields;
}

static void write_position(Context *context, const char **fields, long position, Text *text) {
    if (fields)
        text_append(context, text, "%s", fields[position]);
    else
        text_append(context, text, "%ld", position);
}

static void write_header(Context *context, const Value *value, Text *text) {
    for (int i = 0; i < value->estimate.rank; i++) {
        const Dim *dim = value->dims[i];
        int earlier = 0;
        for (int j = 0; j < i; j++)
            earlier += value->dims[j] == dim;
        text_append(context, text, "%s", dim && dim->name ? dim->name : "axis");
        if (earlier)
            text_append(context, text, ".%d", earlier + 1);
        text_append(context, text, ",");
    }
    text_append(context, text, "%s%s%s", value->name, value->sd ? ",sd" : "", value->error ? ",se" : "");
    if (value->probability.data && !value->levels)
        text_append(context, text, ",prob");
    for (long i = 0; value->probability.data && value->levels && i < value->levels->size; i++) {
        const char *label = layout_printable(context, layout_label(context, value->levels, i), false);
        text_append(context, text, ",%s", quoted(context, context_format(context, "prob.%s", label)));
    }
    text_append(context, text, "\n");
}

static void write_numbers(Context *context, const double *numbers, long row, long count, Text *text) {
    for (long i = 0; numbers && i < count; i++)
        text_append(context, text, ",%.15g", numbers[row * count + i]);
}

void tidy_write(Context *context, const Value *value, Text *text) {
    const Array *estimate = &value->estimate;
    const char **fields[MAX_RANK], **level_fields = label_fields(context, value->levels);
    for (int i = 0; i < estimate->rank; i++)
        fields[i] = label_fields(context, value->dims[i]);
    write_header(context, value, text);
    for (long row = 0, size = array_size(estimate); row < size; row++) {
        long stride = size;
        for (int i = 0; i < estimate->rank; i++) {
            stride /= estimate->shape[i];
            write_position(context, fields[i], row / stride % estimate->shape[i], text);
            text_append(context, text, ",");
        }
        if (value->levels)
            write_position(context, level_fields, (long)estimate->data[row], text);
        else
            text_append(context, text, "%.15g", estimate->data[row]);
        write_numbers(context, value->sd, row, 1, text);
        write_numbers(context, value->error, row, 1, text);
        write_numbers(context, value->probability.data, row, value->levels ? value->levels->size : 1, text);
        text_append(context, text, "\n");
    }
}
