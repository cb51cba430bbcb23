#include "runtime/figure/canvas.h"

#include "config.h"
#include "runtime/io/layout.h"

#include <math.h>
#include <plplot.h>
#include <pthread.h>
#include <string.h>

// clang-format off
#define PLPLOT_SYMBOLS(X) \
    X(pladv) X(plbox) X(plcol0) X(plend1) X(plgDevs) X(plinit) X(plmkstrm) X(plscol0) X(plsdev) \
    X(plslabelfunc) X(plsmaj) X(plspage) X(plsstrm) X(plvpor) X(plwidth) X(plwind) X(pl_cmd)
// clang-format on

#define DEVICE "extcairo"
#define FONTS "DejaVu Sans, Verdana, sans-serif"

enum { MOST_DEVICES = 128, LONGEST_TEXT = 2000, AXIS_GREY = 0x33 };

static const double AXIS_WIDTH = 0.6, TICK_LENGTH = 2.55;

struct CairoLibrary drawing;
static struct {
    PLPLOT_SYMBOLS(LIBRARY_POINTER)
} plplot;
/* PLplot keeps its state in globals. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* PLplot would ask at the terminal for another device. */
static bool has_device(void) {
    const char *menu[MOST_DEVICES], *names[MOST_DEVICES], **menus = menu, **devices = names;
    int count = MOST_DEVICES;
    plplot.plgDevs(&menus, &devices, &count);
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], DEVICE) == 0)
            return true;
    return false;
}

static void load(Context *context) {
    static const char *const cairo_names[] = {CAIRO_SYMBOLS(LIBRARY_NAME) NULL};
    static const char *const plplot_names[] = {PLPLOT_SYMBOLS(LIBRARY_NAME) NULL};
    const char *fault = library_try(PANGO_LIBRARY, cairo_names, &drawing);
    fault = fault ? fault : library_try(PLPLOT_LIBRARY, plplot_names, &plplot);
    if (fault || !has_device())
        context_fail(context, STATUS_INPUT, NOWHERE,
                     "figures need Pango, and PLplot with its cairo driver (%s)",
                     fault ? fault : "the driver is not installed");
}

typedef struct {
    Canvas *canvas;
    const unsigned char *bytes;
    unsigned length;
} Chunk;

static void keep(void *argument) {
    const Chunk *chunk = argument;
    for (unsigned i = 0; i < chunk->length; i++)
        PUSH(chunk->canvas->context, chunk->canvas->bytes, (char)chunk->bytes[i]);
}

/* A failure must not jump over cairo's frames. */
static cairo_status_t receive(void *argument, const unsigned char *bytes, unsigned length) {
    Canvas *canvas = argument;
    canvas->starved |= context_attempt(canvas->context, keep, &(Chunk){canvas, bytes, length}) != STATUS_OK;
    return canvas->starved ? CAIRO_STATUS_NO_MEMORY : CAIRO_STATUS_SUCCESS;
}

static cairo_surface_t *create_surface(Canvas *canvas) {
    if (canvas->format == FORMAT_PDF)
        return drawing.cairo_pdf_surface_create_for_stream(receive, canvas, canvas->width, canvas->height);
    cairo_surface_t *surface;
    if (canvas->format == FORMAT_SVG) {
        surface = drawing.cairo_svg_surface_create_for_stream(receive, canvas, canvas->width, canvas->height);
        drawing.cairo_svg_surface_set_document_unit(surface, CAIRO_SVG_UNIT_PT);
        return surface;
    }
    surface = drawing.cairo_image_surface_create(CAIRO_FORMAT_RGB24,
                                                 (int)lrint(canvas->width * canvas->pixels_per_point),
                                                 (int)lrint(canvas->height * canvas->pixels_per_point));
    drawing.cairo_surface_set_device_scale(surface, canvas->pixels_per_point, canvas->pixels_per_point);
    return surface;
}

/* Without hinting, text has the same width in every format. */
static void open_text(Canvas *canvas) {
    canvas->layout = drawing.pango_cairo_create_layout(canvas->cairo);
    PangoContext *pango = drawing.pango_layout_get_context(canvas->layout);
    cairo_font_options_t *options = drawing.cairo_font_options_create();
    drawing.cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    drawing.cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
    drawing.cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    drawing.pango_cairo_context_set_font_options(pango, options);
    drawing.cairo_font_options_destroy(options);
    drawing.pango_context_set_round_glyph_positions(pango, false);
}

static void open_axes(Canvas *canvas) {
    canvas->axes = drawing.cairo_create(canvas->surface);
    plplot.plmkstrm(&canvas->stream);
    canvas->plotting = true;
    plplot.plsdev(DEVICE);
    plplot.plspage(72, 72, (PLINT)canvas->width, (PLINT)canvas->height, 0, 0);
    plplot.plinit();
    plplot.pl_cmd(PLESC_DEVINIT, canvas->axes);
    plplot.pladv(0);
    plplot.plscol0(1, AXIS_GREY, AXIS_GREY, AXIS_GREY);
    plplot.plwidth(AXIS_WIDTH);
    plplot.plsmaj(0.9, 1);
}

typedef struct {
    Canvas canvas;
    void (*draw)(Canvas *, void *);
    void *argument;
} Page;

static void draw_page(void *argument) {
    Page *page = argument;
    Canvas *canvas = &page->canvas;
    load(canvas->context);
    canvas->surface = create_surface(canvas);
    canvas->cairo = drawing.cairo_create(canvas->surface);
    canvas_ink(canvas->cairo, 0xffffff, 1);
    drawing.cairo_paint(canvas->cairo);
    open_text(canvas);
    open_axes(canvas);
    page->draw(canvas, page->argument);
    if (canvas->format == FORMAT_PNG)
        drawing.cairo_surface_write_to_png_stream(canvas->surface, receive, canvas);
    drawing.cairo_surface_finish(canvas->surface);
    if (canvas->starved || drawing.cairo_surface_status(canvas->surface) != CAIRO_STATUS_SUCCESS)
        context_fail(canvas->context, STATUS_INPUT, NOWHERE, "the figure is too large to draw");
}

static void close_canvas(Canvas *canvas) {
    if (!canvas->surface)
        return;
    if (canvas->plotting) {
        plplot.plend1();
        plplot.plsstrm(0);
    }
    drawing.g_object_unref(canvas->layout);
    drawing.cairo_destroy(canvas->axes);
    drawing.cairo_destroy(canvas->cairo);
    drawing.cairo_surface_destroy(canvas->surface);
}

Text canvas_draw(Canvas blank, void (*draw)(Canvas *, void *), void *argument) {
    Context *context = blank.context;
    Page page = {blank, draw, argument};
    pthread_mutex_lock(&lock);
    Status status = context_attempt(context, draw_page, &page);
    close_canvas(&page.canvas);
    pthread_mutex_unlock(&lock);
    if (status != STATUS_OK)
        context_abandon(context, status);
    Text file = page.canvas.bytes;
    if (blank.format == FORMAT_SVG) {
        file.count = (char *)memrchr(file.items, '<', (size_t)file.count) - file.items;
        text_append(context, &file, "<g font-family=\"" FONTS "\" fill=\"#%06x\">\n%s</g>\n</svg>\n",
                    INK_DARK, text_string(&page.canvas.words));
    }
    return file;
}

void canvas_ink(cairo_t *cairo, unsigned ink, double opacity) {
    drawing.cairo_set_source_rgba(cairo, (ink >> 16) / 255.0, (ink >> 8 & 255) / 255.0, (ink & 255) / 255.0,
                                  opacity);
}

double canvas_text_width(Canvas *canvas, const char *text, double size) {
    PangoFontDescription *font = drawing.pango_font_description_from_string(FONTS);
    drawing.pango_font_description_set_absolute_size(font, size * PANGO_SCALE);
    drawing.pango_layout_set_font_description(canvas->layout, font);
    drawing.pango_font_description_free(font);
    drawing.pango_layout_set_text(canvas->layout, text, -1);
    int width;
    drawing.pango_layout_get_size(canvas->layout, &width, NULL);
    return (double)width / PANGO_SCALE;
}

const char *canvas_fit_text(Canvas *canvas, const char *text, double size, double room) {
    char *valid = drawing.g_utf8_make_valid(text, (gssize)strnlen(text, LONGEST_TEXT));
    context_defer(canvas->context, drawing.g_free, valid);
    const char *shown = text = layout_printable(canvas->context, valid, false);
    for (int length = (int)strlen(text); length > 1 && canvas_text_width(canvas, shown, size) > room;) {
        for (length -= 1 + length / 16; length > 0 && (text[length] & 0xc0) == 0x80;)
            length--;
        shown = context_format(canvas->context, "%.*s…", length, text);
    }
    return shown;
}

void canvas_text(Canvas *canvas, const char *text, double size, double x, double y, double anchor,
                 bool upright) {
    double drop = 0.35 * size; /* from the middle of a digit to its baseline */
    if (canvas->format == FORMAT_SVG) {
        static const char *const anchors[] = {"start", "middle", "end"};
        text_append(canvas->context, &canvas->words,
                    "<text transform=\"translate(%.2f %.2f)%s\" y=\"%.2f\" font-size=\"%g\" "
                    "text-anchor=\"%s\">%s</text>\n",
                    x, y, upright ? " rotate(-90)" : "", drop, size, anchors[(int)(2 * anchor)],
                    layout_markup(canvas->context, text));
        return;
    }
    double width = canvas_text_width(canvas, text, size);
    drawing.cairo_save(canvas->cairo);
    drawing.cairo_translate(canvas->cairo, x, y);
    drawing.cairo_rotate(canvas->cairo, upright ? -M_PI / 2 : 0);
    drawing.cairo_move_to(canvas->cairo, -anchor * width,
                          drop - (double)drawing.pango_layout_get_baseline(canvas->layout) / PANGO_SCALE);
    canvas_ink(canvas->cairo, INK_DARK, 1);
    drawing.pango_cairo_show_layout(canvas->cairo, canvas->layout);
    drawing.cairo_new_path(canvas->cairo);
    drawing.cairo_restore(canvas->cairo);
}

enum { MOST_TICKS = 256 };

typedef struct {
    double values[MOST_TICKS];
    int count;
} Noted;

static void note_tick(PLINT axis, PLFLT value, char *label, PLINT room, PLPointer argument) {
    (void)axis, (void)room;
    Noted *noted = argument;
    if (noted->count < MOST_TICKS)
        noted->values[noted->count++] = value;
    *label = 0;
}

Ticks canvas_axis(Canvas *canvas, Box box, char side, const Ruler *ruler, double step, bool visible) {
    Noted noted = {0};
    double from = ruler->reversed ? ruler->range.high : ruler->range.low;
    double to = ruler->reversed ? ruler->range.low : ruler->range.high;
    plplot.plcol0(1);
    plplot.plslabelfunc(note_tick, &noted);
    plplot.plvpor(box.left / canvas->width, (box.left + box.width) / canvas->width,
                  1 - (box.top + box.height) / canvas->height, 1 - box.top / canvas->height);
    plplot.plwind(from, to, from, to);
    const char *options = !visible ? "not" : side == 'r' ? "cimot" : "binot";
    plplot.plbox(side == 'b' ? options : "", step, 0, side == 'b' ? "" : options, step, 0);
    return (Ticks){COPY(canvas->context, double, noted.values, noted.count), noted.count, noted.count};
}

void canvas_ticks(Canvas *canvas, Box box, char side, const Ruler *ruler, Ticks ticks) {
    cairo_t *cairo = canvas->cairo;
    bool along = side == 'b';
    double x = side == 'r' ? box.left + box.width : box.left, y = box.top + box.height;
    double width = along ? box.width : 0, height = along ? 0 : box.height;
    drawing.cairo_move_to(cairo, x, y);
    drawing.cairo_line_to(cairo, x + width, y - height);
    for (long i = 0; i < ticks.count; i++) {
        double fraction = ruler_fraction(ruler, ticks.items[i]);
        double from_x = x + fraction * width, from_y = y - fraction * height;
        drawing.cairo_move_to(cairo, from_x, from_y);
        drawing.cairo_line_to(cairo, from_x + TICK_LENGTH * ((side == 'r') - (side == 'l')),
                              from_y + TICK_LENGTH * along);
    }
    canvas_ink(cairo, AXIS_GREY * 0x010101, 1);
    drawing.cairo_set_line_width(cairo, AXIS_WIDTH);
    drawing.cairo_stroke(cairo);
}
