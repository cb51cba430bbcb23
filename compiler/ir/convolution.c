#include "compiler/ir/convolution.h"

void ir_convolutions(Graph *graph, int count, Node **roots) { (void)graph, (void)count, (void)roots; }
