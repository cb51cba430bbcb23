#include "runtime/support/sort.h"

#include <stdlib.h>

int compare_numbers(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static int compare_ranked(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    int by_value = compare_numbers(&a->value, &b->value);
    return by_value ? by_value : (a->position > b->position) - (a->position < b->position);
}

void sort_numbers(double *numbers, long count) {
    if (count > 1)
        qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
}

void sort_ranked(Ranked *ranked, long count) {
    if (count > 1)
        qsort(ranked, (size_t)count, sizeof *ranked, compare_ranked);
}

double order_statistic(double *numbers, long count, long rank) {
    for (long low = 0, high = count - 1; low < high;) {
        double pivot = numbers[rank];
        long i = low, j = high;
        while (i <= j) {
            while (numbers[i] < pivot)
                i++;
            while (numbers[j] > pivot)
                j--;
            if (i <= j) {
                double swapped = numbers[i];
                numbers[i++] = numbers[j];
                numbers[j--] = swapped;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return numbers[rank];
}
