#include "runtime/report/page.h"

#include "runtime/io/layout.h"
#include "runtime/report/gallery.h"
#include "runtime/report/summary.h"
#include "runtime/support/table.h"

#include <nettle/base64.h>
#include <string.h>

enum { MOST_LABELS = 200 };

static const char style[] =
    "body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:66rem;margin:2rem auto;"
    "padding:0 1rem;overflow-wrap:anywhere}\n"
    "h1{margin-bottom:0}h2{margin-top:2.2rem;border-bottom:1px solid #ddd;font-size:1.25rem}\n"
    "pre{background:#f6f7f9;padding:1rem;overflow:auto;font-size:.85rem;white-space:pre-wrap}\n"
    "@media screen{.summary{max-height:28rem}}\n"
    "table{border-collapse:collapse}th,td{text-align:left;vertical-align:top;padding:.2rem 1.2rem .2rem 0}\n"
    "th{font-weight:600;white-space:nowrap}\n"
    ".equations{overflow:auto;font-size:1.05rem}\n"
    ".equations th,.equations td{vertical-align:baseline;padding:.25rem 0;font-weight:400}\n"
    ".equations th{text-align:right}.note{margin-left:2rem;color:#666}mtd{text-align:left}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:1.5rem 2rem;align-items:flex-end}\n"
    "figure{margin:0;max-width:100%;break-inside:avoid}img{max-width:100%}\n"
    "figcaption{font-size:.8rem;color:#555;width:0;min-width:100%}\n"
    ".warning{background:#fff4e0;border-left:4px solid #d55e00;padding:.5rem 1rem}\n"
    ".label{background:#f0f2f5;border-radius:3px;padding:0 .35rem;display:inline-block;margin:1px}\n";

typedef struct {
    Context *context;
    json_t *info;
    Text *text;
} Page;

/* Everything that is not markup of ours goes through here. */
static void element(const Page *page, const char *tag, const char *attributes, const char *words) {
    text_append(page->context, page->text, "<%s%s>%s</%s>\n", tag, attributes,
                layout_markup(page->context, words), tag);
}

static void markup(const Page *page, const char *tags) { text_append(page->context, page->text, "%s", tags); }

static void row(const Page *page, const char *heading, const char *words) {
    markup(page, "<tr>");
    element(page, "th", "", heading);
    element(page, "td", "", words);
    markup(page, "</tr>\n");
}

static void write_warnings(const Page *page) {
    const json_t *warnings = json_object_get(page->info, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            element(
                page, "p", " class=\"warning\"",
                context_format(page->context, "Warning: %s", json_string_value(json_array_get(warnings, i))));
}

/* As an image, a figure can be saved from the browser, and its ids cannot clash with another's. */
static void write_figure(const Page *page, const Exhibit *exhibit) {
    Context *context = page->context;
    char *encoded = NEW(context, char, BASE64_ENCODE_RAW_LENGTH(exhibit->svg.count) + 1);
    base64_encode_raw(encoded, (size_t)exhibit->svg.count, (const uint8_t *)exhibit->svg.items);
    text_append(context, page->text,
                "<figure><img alt=\"%s\" src=\"data:image/svg+xml;base64,%s\">\n<figcaption>",
                layout_markup(context, exhibit->item->title), encoded);
    element(page, "code", "", context_format(context, "tacit plot DIR %s", exhibit->arguments));
    if (*exhibit->notes)
        element(page, "div", "", exhibit->notes);
    markup(page, "</figcaption></figure>\n");
}

static void write_figures(const Page *page, const Catalog *catalog) {
    Exhibits exhibits = gallery_draw(catalog);
    if (!exhibits.count)
        return;
    markup(page, "<h2>Figures</h2>\n<p>Bands and error bars are 1.96 standard deviations to each side. The "
                 "command under "
                 "a figure draws it alone.</p>\n<div class=\"figures\">\n");
    for (long i = 0; i < exhibits.count; i++)
        write_figure(page, &exhibits.items[i]);
    markup(page, "</div>\n");
}

static void write_labels(const Page *page, const Catalog *catalog) {
    Table seen = {0};
    for (long i = 0; i < catalog->items.count; i++) {
        const Value *value = &catalog->items.items[i]->value;
        for (int axis = 0; axis <= value->estimate.rank; axis++) {
            const Dim *dim = axis < value->estimate.rank ? value->dims[axis] : value->levels;
            if (!dim || !dim->name || !dim->labels || table_find(&seen, dim->name, strlen(dim->name)) >= 0)
                continue;
            markup(page, table_add(page->context, &seen, dim->name, strlen(dim->name))
                             ? "<tr>"
                             : "<h2>Labels</h2>\n<table>\n<tr>");
            element(page, "th", "", dim->name);
            markup(page, "<td>");
            for (long j = 0; j < MIN(dim->size, MOST_LABELS); j++)
                element(page, "span", " class=\"label\"", dim->labels[j]);
            if (dim->size > MOST_LABELS)
                text_append(page->context, page->text, "and %ld more", dim->size - MOST_LABELS);
            markup(page, "</td></tr>\n");
        }
    }
    markup(page, seen.entries.count ? "</table>\n" : "");
}

static void write_file(const Page *page, const char *role, const json_t *file) {
    row(page, role,
        context_format(page->context, "%s (SHA-256 %s)", document_string(file, "path"),
                       document_string(file, "sha256")));
}

static void write_strings(const Page *page, const char *heading, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_is_string(json_array_get(list, i)))
            row(page, heading, json_string_value(json_array_get(list, i)));
}

static void write_provenance(const Page *page) {
    Context *context = page->context;
    markup(page, "<h2>Provenance</h2>\n<table>\n");
    row(page, "Tacit", document_string(page->info, "version"));
    write_file(page, "Model", json_object_get(page->info, "model"));
    const json_t *files = json_object_get(page->info, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        write_file(page, "File", json_array_get(files, i));
    write_strings(page, "Data", json_object_get(page->info, "data"));
    row(page, "--seed", context_format(context, "%ld", document_integer(page->info, "seed")));
    const char *name;
    json_t *value, *settings = json_object_get(page->info, "set");
    json_object_foreach(settings, name, value)
        row(page, "--set", context_format(context, "%s=%s", name, document_string(settings, name)));
    json_object_foreach(json_object_get(page->info, "options"), name, value) {
        const char *flag = context_format(context, "--%s", name);
        write_strings(page, flag, value);
        if (json_number_value(value) != 0)
            row(page, flag, context_format(context, "%.15g", json_number_value(value)));
    }
    markup(page, "</table>\n");
}

void page_write(const Catalog *catalog, const FitRecord *record, const Source *model, const char *equations,
                Text *text) {
    Page page = {catalog->context, record->info, text};
    const char *name = basename(document_string(json_object_get(record->info, "model"), "path"));
    markup(&page, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
                  "style-src 'unsafe-inline'\">\n");
    element(&page, "title", "", name);
    text_append(page.context, text, "<style>\n%s</style>\n</head>\n<body>\n", style);
    element(&page, "h1", "", name);
    write_warnings(&page);
    if (*equations)
        text_append(page.context, text, "<h2>Equations</h2>\n<div class=\"equations\">%s</div>\n", equations);
    Text summary = {0};
    summary_write(page.context, record, &summary);
    markup(&page, "<h2>Plan and parameters</h2>\n");
    element(&page, "pre", " class=\"summary\"", text_string(&summary));
    write_figures(&page, catalog);
    markup(&page, "<h2>Model</h2>\n");
    element(&page, "pre", "", context_format(page.context, "%.*s", (int)model->length, model->text));
    write_labels(&page, catalog);
    write_provenance(&page);
    markup(&page, "</body>\n</html>\n");
}
