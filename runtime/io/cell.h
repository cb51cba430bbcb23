/* What the text of one cell means: a number, a missing value or a label. */
#ifndef TACIT_IO_CELL_H
#define TACIT_IO_CELL_H

#include "runtime/support/context.h"

enum { SECONDS_A_DAY = 86400 };

bool cell_is_missing(const char *text);
/* Reads a correctly rounded number, TRUE or FALSE, or a missing value as NaN. `mark` is '.' or ','. */
bool cell_number(const char *text, char mark, double *number);
/* Reads a date, perhaps with a time and a zone, as days since 1970 began in UTC. `day_first` says how to read
 * 01/02/2024. */
bool cell_date(const char *text, bool day_first, double *days);
/* The date in UTC, to the nearest second, by a pattern of strftime's. With NULL it is as `cell_date` reads
 * it, with a time unless that is midnight. */
const char *cell_spell_date(Context *context, double days, const char *pattern);
/* Whether a person would call it a number, as with "1,234.5" or "5%", though we may refuse to read it. */
bool cell_looks_numeric(const char *text);
/* Reads digits with an optional minus sign, and nothing else. */
bool cell_integer(const char *text, long *integer);

/* The shortest text that reads back as the number; as a float32 if `single` is set. */
const char *cell_spell(Context *context, double number, bool single);
/* One spelling for "1", "1.0" and "1e+00". Codes such as "007" and "12E3" stay as they are. */
const char *cell_label(Context *context, const char *text, char mark);
/* For a message: in quotes, shortened, and free of control characters. */
const char *cell_quote(Context *context, const char *text);
/* For a message: the first few, quoted. */
const char *cell_quote_list(Context *context, const char *const *texts, long count);

/* The first byte that begins no UTF-8 character, or NULL. */
const char *cell_find_bad_utf8(Context *context, const char *text, long bytes);
/* The number of the line that `end` is on, from 1. */
long cell_count_lines(const char *text, const char *end);

/* Converts between two of iconv's encodings. Returns the bytes written, or -1 if the input is malformed. */
typedef struct Encoder Encoder;
Encoder *encoder_create(Context *context, const char *from, const char *to);
long encoder_run(Encoder *encoder, const void *input, long bytes, void *output, long room);

#endif
