/* `plot` and `report`: they open fits and files for runtime/figure, and save what it draws. */
#include "compiler/api/job.h"
#include "compiler/api/saved.h"
#include "compiler/tools/tex.h"
#include "runtime/figure/derive.h"
#include "runtime/figure/figure.h"
#include "runtime/io/argument.h"
#include "runtime/report/page.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_INCHES = 30 };

typedef struct {
    const Catalog *catalog;
    const FitRecord *record;
    const Declarations *declarations;
    const char *equations;
} OpenFit;

/* A prediction has no data of its own. */
static OpenFit open_fit(Context *context, const char *directory) {
    const FitRecord *record = fit_record_load(context, directory, true);
    const char *path = context_format(context, "%s/" FIT_MODEL, directory);
    bool fitted = strcmp(document_string(record->info, "command"), "fit") == 0;
    const Study *study = fitted ? saved_study(context, &(Options){0}, record, directory)
                                : study_declare(context, &(Options){0}, NULL, path);
    return (OpenFit){catalog_of_fit(context, directory, record, fitted ? study->dataset : NULL), record,
                     study->declarations, ""};
}

static const Catalog *open_catalog(Context *context, const char *path) {
    return saved_is_directory(path) ? open_fit(context, path).catalog : catalog_of_file(context, path);
}

/* The variable of PATH:NAME, or of a PATH that is given `name`; NULL if the text names no path. */
static const Plottable *find_elsewhere(const Catalog *home, const char *text, const char *name) {
    Context *context = home->context;
    const char *end = text ? argument_path_end(context, text) : NULL;
    if (!text || (!*end && (!name || access(text, F_OK) != 0 || catalog_find(home, text))))
        return NULL;
    const char *path = context_format(context, "%.*s", (int)(end - text), text);
    return strchr(path, '[') && access(path, F_OK) != 0
               ? NULL
               : derive_named(open_catalog(context, path), *end ? end + 1 : name);
}

static const Plottable *find_anywhere(const Catalog *home, const char *text, const char *name) {
    const Plottable *item = find_elsewhere(home, text, name);
    return item ? item : derive_named(home, text);
}

static void save(TacitJob *job, Text bytes) {
    job_save(job, bytes);
    text_append(job->context, &job->output, "Saved in %s.\n", job->options.output);
}

static bool ends_with(const char *path, const char *pattern) {
    return path && fnmatch(pattern, path, FNM_CASEFOLD) == 0;
}

static ChartFormat format_of(Context *context, const char *path) {
    static const char *const patterns[] = {
        [FORMAT_SVG] = "*.svg", [FORMAT_PDF] = "*.pdf", [FORMAT_PNG] = "*.png"};
    for (int i = 0; i < COUNT_OF(patterns); i++)
        if (ends_with(path, patterns[i]))
            return (ChartFormat)i;
    context_fail(context, STATUS_USAGE, NOWHERE,
                 "say where to save the figure, with -o FILE.svg, FILE.pdf or FILE.png");
}

static void read_size(Chart *chart, const char *size) {
    char *height = context_format(chart->context, "%s", size);
    const char *width = strsep(&height, "x");
    if (!height || !options_number(width, &chart->width) || !options_number(height, &chart->height) ||
        MIN(chart->width, chart->height) < 1 || MAX(chart->width, chart->height) > MOST_INCHES)
        context_fail(chart->context, STATUS_USAGE, NOWHERE,
                     "--size needs inches from 1 to %d, such as 7x3.5, not `%s`", MOST_INCHES, size);
    chart->width *= POINTS_PER_INCH;
    chart->height *= POINTS_PER_INCH;
}

/* What --x or --colour names, unless the variable's own fit or file has it. */
static const Plottable *find_partner(const Plottable *item, const Plottable *first, const char *text) {
    const Plottable *partner = find_elsewhere(item->catalog, text, NULL);
    return partner || !text || catalog_find(item->catalog, text) ? partner
                                                                 : catalog_find(first->catalog, text);
}

/* An overlay that names no path is looked up beside each variable. */
static void add_variable(Chart *chart, const Options *options, FigureRequest request, const Plottable *item,
                         const Plottable *first) {
    const Catalog *home = item->catalog;
    request.x_item = find_partner(item, first, options->x);
    request.colour_item = find_partner(item, first, options->colour);
    if (options->times && !request.colour_item)
        context_fail(chart->context, STATUS_USAGE, NOWHERE, "--times gives the times of --colour FILE:KEY");
    if (options->times)
        request.colour_item =
            derive_resampled(request.colour_item, find_anywhere(home, options->times, NULL), item);
    for (long i = 0; i < options->with.count; i++) {
        const Plottable *overlay = find_anywhere(home, options->with.items[i], item->value.name);
        PUSH(chart->context, request.overlays, overlay);
    }
    figure_add(chart, item, &request);
}

static void add_variables(Chart *chart, const Options *options, const Plottable *first) {
    FigureRequest request = {.kind = options->kind,
                             .x = options->x,
                             .y = options->y,
                             .colour = options->colour,
                             .panels = options->panels,
                             .takes = options->take.items,
                             .take_count = options->take.count,
                             .taken = NEW(chart->context, bool, options->take.count),
                             .components = options->components,
                             .mean = options->mean};
    Plottables items = {0};
    bool several_sources = false, even = true;
    PUSH(chart->context, items, first);
    for (long i = 0; i < options->beside.count; i++) {
        const Plottable *item = find_anywhere(first->catalog, options->beside.items[i], first->value.name);
        several_sources |= item->catalog != first->catalog;
        PUSH(chart->context, items, item);
    }
    long each = 0;
    for (long i = 0; i < items.count; i++) {
        request.caption = several_sources ? items.items[i]->catalog->path : NULL;
        add_variable(chart, options, request, items.items[i], first);
        each = i ? each : chart->panels.count;
        even &= chart->panels.count == (i + 1) * each;
    }
    for (long i = 0; i < options->take.count; i++)
        if (!request.taken[i])
            context_fail(chart->context, STATUS_USAGE, NOWHERE, "--take %s: `%s` has no such axis or factor",
                         options->take.items[i], first->value.name);
    if (items.count > 1 && even && each > 1 && !chart->columns)
        chart->columns = each; /* a row for each */
    chart->columns = options->columns ? MIN(options->columns, chart->panels.count) : chart->columns;
}

static void plot(TacitJob *job) {
    Context *context = job->context;
    const Options *options = &job->options;
    ChartFormat format = format_of(context, options->output);
    job_require_vacant(job);
    Chart chart = {.context = context, .title = options->title};
    if (options->size)
        read_size(&chart, options->size);
    add_variables(&chart, options, derive_named(open_catalog(context, job->subject), job->operands[0]));
    chart_measure(&chart);
    for (long i = 0; i < chart.panels.count; i++) {
        Panel *panel = chart.panels.items[i];
        panel->x.title = options->xlabel ? options->xlabel : panel->x.title;
        panel->y.title = options->ylabel ? options->ylabel : panel->y.title;
    }
    save(job, chart_render(&chart, format));
}

TacitStatus tacit_plot(TacitJob *job, const char *source, const char *name) {
    job->operands = &name;
    TacitStatus status = job_run(job, plot, source);
    job->operands = NULL;
    return status;
}

static void typeset(void *argument) {
    OpenFit *fit = argument;
    fit->equations = tex_model(fit->catalog->context, fit->declarations, NOTATION_MATHML,
                               json_object_get(fit->record->info, "set"));
}

static void report(TacitJob *job) {
    if (!ends_with(job->options.output, "*.html"))
        context_fail(job->context, STATUS_USAGE, NOWHERE, "say where to save the report, with -o FILE.html");
    job_require_vacant(job);
    OpenFit fit = open_fit(job->context, job->subject);
    Text page = {0};
    if (context_attempt(job->context, typeset, &fit) != STATUS_OK) /* the page is of use without them */
        job->context->messages.items[job->context->messages.count - 1].severity = SEVERITY_WARNING;
    page_write(fit.catalog, fit.record, fit.declarations->sources.items[0], fit.equations, &page);
    save(job, page);
}

TacitStatus tacit_report(TacitJob *job, const char *fit) { return job_run(job, report, fit); }
