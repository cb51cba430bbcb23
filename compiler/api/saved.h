/* A saved fit, opened again. */
#ifndef TACIT_API_SAVED_H
#define TACIT_API_SAVED_H

#include "compiler/api/study.h"

bool saved_is_directory(const char *path);
/* Reads the record with its values, and refuses a prediction. */
const FitRecord *saved_fit(Context *context, const char *directory);
/* The fit's model under its settings, with no data bound. */
Study *saved_declare(Context *context, const Options *options, const FitRecord *fit, const char *directory);
/* The same, bound to the data that were fitted. */
Study *saved_study(Context *context, const Options *options, const FitRecord *fit, const char *directory);
/* The value of that name, which the user gave. */
const Value *saved_value(Context *context, const FitRecord *record, const char *directory, const char *name);

#endif
