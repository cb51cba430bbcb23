/* Sorting numbers that are not NaN, lowest first. */
#ifndef TACIT_SUPPORT_SORT_H
#define TACIT_SUPPORT_SORT_H

/* For `bsearch` among sorted numbers. */
int compare_numbers(const void *left, const void *right);
void sort_numbers(double *numbers, long count);
/* The number that sorting would put at `rank`, by Hoare's selection, which reorders the others. */
double order_statistic(double *numbers, long count, long rank);

typedef struct {
    double value;
    long position;
} Ranked;

/* Equal values go by their positions. */
void sort_ranked(Ranked *ranked, long count);

#endif
