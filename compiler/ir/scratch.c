#include "compiler/ir/scratch.h"

typedef struct {
    Graph *graph;
    void (*body)(void *);
    void *argument;
    Context *context;
} Scratch;

static void run_on_copy(void *argument) {
    const Scratch *scratch = argument;
    Context *context = scratch->context;
    Graph *graph = scratch->graph;
    *graph = (Graph){.context = context,
                     .here = graph->here,
                     .axis_count = graph->axis_count,
                     .nodes = table_copy(context, &graph->nodes),
                     .arranged = table_copy(context, &graph->arranged),
                     .values = table_copy(context, &graph->values)};
    scratch->body(scratch->argument);
}

static void destroy(void *context) { context_destroy(context); }

void graph_scratch(Graph *graph, void (*body)(void *), void *argument) {
    Graph kept = *graph;
    Scratch scratch = {graph, body, argument, context_create_for(kept.context, kept.context->threads)};
    if (!scratch.context)
        context_abandon(kept.context, STATUS_INPUT);
    Status status = context_attempt(scratch.context, run_on_copy, &scratch);
    *graph = kept;
    if (scratch.context->deadline.cut && !scratch.context->deadline.sheltered) {
        kept.context->deadline.cut = true;
        status = STATUS_STOPPED;
    }
    if (status == STATUS_OK) {
        context_destroy(scratch.context);
        return;
    }
    context_defer(kept.context, destroy, scratch.context); /* it holds the messages' text */
    for (long i = 0; i < scratch.context->messages.count; i++)
        PUSH(kept.context, kept.context->messages, scratch.context->messages.items[i]);
    context_abandon(kept.context, status);
}
