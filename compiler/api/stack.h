/* The values of separate fits as one set of arrays, and back.
 *
 * A value over the rows goes back to its own rows. Another gains a first axis, over the labels. If its other
 * axes differ between labels, its cells are laid end to end on one axis, and NAME.shape has its shape for
 * each label. */
#ifndef TACIT_API_STACK_H
#define TACIT_API_STACK_H

#include "runtime/io/fit_record.h"
#include "runtime/io/subset.h"
#include "runtime/ranks/parcel.h"

typedef LIST(Value) Values;

typedef struct {
    Context *context;
    Dim *labels, *rows;
    const Positions *rows_of; /* each label */
    Dataset dims;             /* gains those that the stacked values lie over */
    Values values;
} Stack;

/* A copy that needs nothing from the value's own context. */
Value stack_copy(Context *context, const Value *value);
/* Of such a copy whose own bytes have been carried, what it points to. */
void stack_carry(Parcel *parcel, Value *value);
/* Adds the stack of one value for each label. */
void stack_add(Stack *stack, const Value *values);
/* One label's values from a saved stack. `rows` may be NULL, and those over the rows are then
 * left out. */
Values stack_part(Context *context, const FitRecord *record, long label, const Positions *rows);

#endif
