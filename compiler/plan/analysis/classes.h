/* Data facts: which cells of an expression are equal whatever its unknowns are. */
#ifndef TACIT_PLAN_CLASSES_H
#define TACIT_PLAN_CLASSES_H

#include "compiler/ir/ir.h"

/* Numbers distinct pairs in order of first appearance. It is the Table of the inner loops. Zero-initialise
 * it. */
typedef struct {
    struct NumberingSlot *slots;
    long slot_count;
    int count;
} Numbering;

int numbering_add(Context *context, Numbering *numbering, int group, double value);
/* The pair's number, or -1. */
int numbering_find(const Numbering *numbering, int group, double value);

typedef struct {
    Axes domain;
    int *of_cell;                   /* row-major over `domain`; -1 for a cell that is left out */
    long live;                      /* cells that are not left out */
    Axis *axis;                     /* over the classes, in order of first appearance */
    Node *representative[MAX_AXES]; /* over `axis`: each class's first cell, along each axis of the domain */
} Classes;

/* Cells share a class if every array that the nodes read agrees at them, at all positions of other axes.
 * `live` is data; a cell is left out if it is 0 at all positions of other axes. */
Classes classes_of(Graph *graph, Axes domain, Node *live, int count, Node *const *nodes);
/* Each live cell in a class of its own. */
Classes classes_each(Graph *graph, Axes domain, Node *live);
/* The class of each cell. */
Node *classes_node(Graph *graph, const Classes *classes);
static inline Node *classes_compress(Graph *graph, const Classes *classes, Node *node) {
    return ir_at(graph, node, classes->domain, classes->representative);
}

/* Rows laid out by their group, each group padded to the largest with copies of a row. */
typedef struct {
    Axis *axis;
    Node *row, *used; /* over the groups and `axis` */
    Node *slot;       /* of each row */
} GroupSlots;

/* `group` is data over the rows. False if it leaves `groups`, or padding multiplies the rows by more. */
bool slots_of(Graph *graph, Node *group, Axis *groups, long most_padding, GroupSlots *slots);

/* Integers as an array node. */
Node *integer_array(Graph *graph, Axes axes, const int *values);

#endif
