/* Gives a graph's unknowns values from outside the model: `--set`, `--init` and earlier fits. */
#ifndef TACIT_API_ASSIGN_H
#define TACIT_API_ASSIGN_H

#include "compiler/api/study.h"

/* Holds the params that settings name, and applies the starts, in the order given. */
void assign_options(Study *study, Model *model);
void assign_held(const Study *study, Model *model, bool latents_too);
/* Applies the starts that the study's saved fit had. */
void assign_saved_starts(Study *study, Model *model);

/* The fitted value that has the variable's name and number of axes, and is discrete only if it is; or NULL.
 */
const Value *assign_source(const Variable *variable, const Value *values, long count);

typedef struct {
    const double *numbers; /* over the variable's axes; NaN where the value has nothing */
    const Dim *grown;      /* a dimension with such positions, or NULL */
} Carried;

/* Moves a fitted value onto a variable's axes: by position, or with `by_label` by label where both have them.
 */
Carried assign_carry(Context *context, const Variable *variable, const Value *value, bool by_label);

#endif
