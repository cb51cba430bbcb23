/* The figures of a report, chosen from the shapes and roles of a fit's variables and never from their names.
 */
#ifndef TACIT_REPORT_GALLERY_H
#define TACIT_REPORT_GALLERY_H

#include "runtime/figure/catalog.h"
#include "runtime/support/text.h"

typedef struct {
    const Plottable *item;
    const char *arguments; /* that make the same figure with `tacit plot` */
    Text svg;
    const char *notes; /* on what was thinned or left out */
} Exhibit;

typedef LIST(Exhibit) Exhibits;

Exhibits gallery_draw(const Catalog *catalog);

#endif
