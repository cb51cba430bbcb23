#include "compiler/tools/lsp.h"

#include "compiler/tools/lsp_answer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_BYTES = 1 << 26, WHOLE_TEXT = 1 };
enum { PARSE_ERROR = -32700, INVALID_REQUEST = -32600, METHOD_NOT_FOUND = -32601, INTERNAL_ERROR = -32603 };

typedef struct {
    FILE *input, *output;
    json_t *texts; /* of the open files, by URI */
    bool shut_down, finished;
    /* The message in hand. */
    Context *context;
    long length;
    json_t *id, *params;
} Server;

static void send_message(const Server *server, json_t *message) {
    document_set(server->context, message, "jsonrpc", "s", "2.0");
    const char *text = document_text(server->context, message);
    (void)fprintf(server->output, "Content-Length: %zu\r\n\r\n%s", strlen(text), text);
    (void)fflush(server->output);
}

static void send_error(const Server *server, int code, const char *text) {
    send_message(server, document_create(server->context, "{s:O?, s:{s:i, s:s}}", "id", server->id, "error",
                                         "code", code, "message", text));
}

static const char *uri_of(const Server *server) {
    return document_string(json_object_get(server->params, "textDocument"), "uri");
}

static void publish(const Server *server, const char *uri, json_t *diagnostics) {
    send_message(server, document_create(server->context, "{s:s, s:{s:s, s:O}}", "method",
                                         "textDocument/publishDiagnostics", "params", "uri", uri,
                                         "diagnostics", diagnostics));
}

/* Any open file may import the one that changed. */
static void publish_all(Server *server) {
    const char *uri;
    json_t *text;
    json_object_foreach(server->texts, uri, text) {
        publish(server, uri, answer_diagnostics(question_create(server->context, server->texts, uri, NULL)));
    }
}

static void keep_text(Server *server, const json_t *holder) {
    json_t *text = json_object_get(holder, "text");
    if (json_is_string(text))
        document_set(server->context, server->texts, uri_of(server), "O", text);
    publish_all(server);
}

static void did_open(Server *server) { keep_text(server, json_object_get(server->params, "textDocument")); }

static void did_change(Server *server) {
    const json_t *changes = json_object_get(server->params, "contentChanges");
    keep_text(server, json_array_get(changes, json_array_size(changes) - 1));
}

static void did_close(Server *server) {
    json_object_del(server->texts, uri_of(server));
    publish(server, uri_of(server), document_create(server->context, "[]"));
    publish_all(server);
}

static void finish(Server *server) { server->finished = true; }

static const struct {
    const char *method;
    void (*handle)(Server *server);
} notifications[] = {{"textDocument/didOpen", did_open},
                     {"textDocument/didChange", did_change},
                     {"textDocument/didClose", did_close},
                     {"exit", finish}};

static const struct {
    const char *method, *capability;
    json_t *(*answer)(const Question *question);
} requests[] = {{"textDocument/hover", "hoverProvider", answer_hover},
                {"textDocument/definition", "definitionProvider", answer_definition},
                {"textDocument/completion", "completionProvider", answer_completion},
                {"textDocument/formatting", "documentFormattingProvider", answer_formatting}};

static json_t *introduction(Context *context) {
    json_t *result = document_create(context, "{s:{s:s}}", "serverInfo", "name", "tacit");
    json_t *capabilities = document_set(context, result, "capabilities", "{s:{s:b, s:i}}", "textDocumentSync",
                                        "openClose", true, "change", WHOLE_TEXT);
    for (int i = 0; i < COUNT_OF(requests); i++) /* empty options mean the defaults */
        document_set(context, capabilities, requests[i].capability, "{}");
    return result;
}

static void send_result(const Server *server, json_t *result) {
    send_message(server, document_create(server->context, "{s:O, s:O?}", "id", server->id, "result", result));
}

static void handle_request(Server *server, const char *method) {
    int known = 0;
    while (known < COUNT_OF(requests) && strcmp(requests[known].method, method) != 0)
        known++;
    if (server->shut_down)
        send_error(server, INVALID_REQUEST, "the server has shut down");
    else if (known < COUNT_OF(requests)) {
        const Question *question = question_create(server->context, server->texts, uri_of(server),
                                                   json_object_get(server->params, "position"));
        send_result(server, question ? requests[known].answer(question) : NULL);
    } else if (strcmp(method, "initialize") == 0)
        send_result(server, introduction(server->context));
    else if (strcmp(method, "shutdown") == 0) {
        server->shut_down = true;
        send_result(server, NULL);
    } else
        send_error(server, METHOD_NOT_FOUND, "there is no such method");
}

static void handle_message(Server *server, const char *body) {
    json_t *message =
        document_own(server->context, json_loadb(body, (size_t)server->length, JSON_ALLOW_NUL, NULL));
    const char *method = document_string(message, "method");
    server->id = json_object_get(message, "id");
    server->params = json_object_get(message, "params");
    if (!message)
        send_error(server, PARSE_ERROR, "the message is not JSON");
    else if (server->id && *method)
        handle_request(server, method);
    for (int i = 0; !server->id && i < COUNT_OF(notifications); i++)
        if (strcmp(notifications[i].method, method) == 0)
            notifications[i].handle(server);
}

static void report_failure(void *argument) {
    const Server *server = argument;
    const Context *context = server->context;
    if (server->id)
        send_error(server, INTERNAL_ERROR,
                   context->messages.count ? context->messages.items[context->messages.count - 1].text
                                           : "failed");
}

/* The length of the next message, or 0 at the end of the input. */
static long read_header(Context *context, FILE *input) {
    static const char field[] = "Content-Length:";
    long length = 0;
    for (char line[256]; fgets(line, sizeof line, input);) {
        if (strncasecmp(line, field, sizeof field - 1) == 0)
            length = strtol(line + sizeof field - 1, NULL, 10);
        if (line[0] != '\r' && line[0] != '\n')
            continue;
        if (length < 1 || length > MOST_BYTES)
            context_fail(context, STATUS_INPUT, NOWHERE, "a message needs a Content-Length from 1 to %d",
                         MOST_BYTES);
        return length;
    }
    return 0;
}

static void read_and_handle(void *argument) {
    Server *server = argument;
    char *body = NEW(server->context, char, server->length);
    server->finished = fread(body, 1, (size_t)server->length, server->input) != (size_t)server->length;
    if (!server->finished)
        handle_message(server, body);
}

void lsp_serve(Context *context, FILE *input, FILE *output) {
    Server server = {.input = input, .output = output, .texts = document_create(context, "{}")};
    while (!server.finished && (server.length = read_header(context, input))) {
        server.id = NULL;
        server.context = context_create(1);
        if (!server.context)
            context_fail(context, STATUS_INPUT, NOWHERE, "out of memory");
        if (context_attempt(server.context, read_and_handle, &server) != STATUS_OK)
            context_attempt(server.context, report_failure, &server);
        context_destroy(server.context);
    }
    if (!server.shut_down)
        context_fail(context, STATUS_INPUT, NOWHERE, "the editor left without a `shutdown` request");
}
