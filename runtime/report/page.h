/* A fit as one HTML page that needs no other file. */
#ifndef TACIT_REPORT_PAGE_H
#define TACIT_REPORT_PAGE_H

#include "runtime/figure/catalog.h"
#include "runtime/support/text.h"

void page_write(const Catalog *catalog, const FitRecord *record, const Source *model, Text *text);

#endif
