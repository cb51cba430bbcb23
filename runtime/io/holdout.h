/* Held-out values are taken out of a dataset as soon as it is bound, so a fit never has them. Their cells are
 * missing, with a NaN of their own. Only a score, and the copy that is saved, put them back. */
#ifndef TACIT_IO_HOLDOUT_H
#define TACIT_IO_HOLDOUT_H

#include "runtime/io/dataset.h"

#include <stdint.h>
#include <string.h>

#define WITHHELD_BITS UINT64_C(0x7ff8000068656c64)

static inline bool cell_is_withheld(double cell) {
    uint64_t bits;
    memcpy(&bits, &cell, sizeof bits);
    return bits == WITHHELD_BITS;
}

/* Whether some dimension has a mask, and the variable lies over all that do. */
bool dataset_masks(const Dataset *dataset, const DataVariable *variable);
/* Takes the held-out cells out of each variable that is scored. */
void dataset_withhold(Context *context, Dataset *dataset);
/* Puts them back, or takes them out again. */
void dataset_reveal(Dataset *dataset, bool revealed);
/* Removes every mask. What was withheld stays missing for good. */
void dataset_clear_held_out(Dataset *dataset);
/* 1 at each position all of whose cells or rows are held out; NULL if there is none. */
const double *dataset_unseen_positions(Context *context, const Dataset *dataset, const Dim *dim);

#endif
