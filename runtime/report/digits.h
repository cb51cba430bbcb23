/* Numbers as printf's %.15g writes them, for tables of millions. printf would take longer than their fit. */
#ifndef TACIT_REPORT_DIGITS_H
#define TACIT_REPORT_DIGITS_H

#include "runtime/support/context.h"

enum { DIGITS_ROOM = 40 };

typedef struct Digits Digits;

const Digits *digits_create(Context *context);
/* Needs DIGITS_ROOM bytes. Returns the end of the text, which is not terminated. */
char *digits_write(const Digits *digits, double number, char *at);

#endif
