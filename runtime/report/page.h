/* A fit as one HTML page that needs no other file. */
#ifndef TACIT_REPORT_PAGE_H
#define TACIT_REPORT_PAGE_H

#include "runtime/figure/catalog.h"
#include "runtime/support/text.h"

/* `equations` is a table of MathML, or empty. */
void page_write(const Catalog *catalog, const FitRecord *record, const Source *model, const char *equations,
                Text *text);

#endif
