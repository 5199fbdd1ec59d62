#include "tests/support/shorthand.h"

#include <check.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Translation {
    Arena arena;
    json_t *main;
    json_t *graph; /* The one being written. */
} Translation;

static void append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

static json_t *parse(Translation *t, const char *text)
{
    Error error;
    json_t *value;
    ck_assert_msg(json_parse(&t->arena, text, strlen(text), &value, &error) == STATUS_OK, "%s: %s",
                  text, error.detail);
    return json_deep_copy(value);
}

/* A word is a name, unless it reads as a literal. */
static void append_words(Translation *t, json_t *object, const char *key, char *words)
{
    char *rest;
    for (char *word = strtok_r(words, " ,", &rest); word; word = strtok_r(NULL, " ,", &rest)) {
        bool is_literal = strchr("-0123456789", *word) || !strcmp(word, "true") ||
                          !strcmp(word, "false") || !strcmp(word, "null");
        append(object, key, is_literal ? parse(t, word) : json_string(word));
    }
}

static void add_declaration(Translation *t, const char *kind, char *text, json_t *extra)
{
    json_t *entry = extra ? extra : json_object();
    json_object_set_new(entry, "name", json_string(strsep(&text, " ")));
    json_object_set_new(entry, "dtype", json_string(strsep(&text, "[")));
    json_object_set_new(entry, "shape", parse(t, arena_format(&t->arena, "[%s", text)));
    append(t->graph, arena_format(&t->arena, "%ss", kind), entry);
}

static void add_op(Translation *t, char *text, json_t *attrs)
{
    json_t *op = json_object();
    if (strchr(text, '='))
        append_words(t, op, "outputs", strsep(&text, "="));
    text += strspn(text, " ");
    json_object_set_new(op, "op", json_string(strsep(&text, " ")));
    if (text)
        append_words(t, op, "inputs", text);
    if (attrs)
        json_object_set_new(op, "attrs", attrs);
    append(t->graph, "ops", op);
}

static void add_statement(Translation *t, char *text)
{
    char *braces = strchr(text, '{');
    json_t *extra = braces ? parse(t, braces) : NULL;
    if (braces)
        *braces = '\0';
    char *rest = arena_text(&t->arena, text);
    const char *keyword = strsep(&rest, " ");
    if (!strcmp(keyword, "graph")) {
        t->graph = json_pack("{ss}", "name", rest);
        append(t->main, "graphs", t->graph);
    } else if (!strcmp(keyword, "return")) {
        if (rest)
            append_words(t, t->graph, "outputs", rest);
        t->graph = t->main;
    } else if (!strcmp(keyword, "options")) {
        json_object_set_new(t->main, "options", extra);
    } else if (!strcmp(keyword, "input") || !strcmp(keyword, "variable") ||
               !strcmp(keyword, "constant")) {
        add_declaration(t, keyword, rest, extra);
    } else {
        add_op(t, text, extra);
    }
}

const char *shorthand(const char *format, ...)
{
    static Writer document;
    char *text;
    va_list arguments;
    va_start(arguments, format);
    ck_assert_int_ge(vasprintf(&text, format, arguments), 0);
    va_end(arguments);

    Translation t = {.main = json_object()};
    t.graph = t.main;
    for (char *rest = requote(&t.arena, text); rest;) {
        rest += strspn(rest, " ");
        char *statement = strsep(&rest, *rest == '#' ? "\n" : ";\n");
        if (*statement && *statement != '#')
            add_statement(&t, statement);
    }
    size_t size = json_dumpb(t.main, NULL, 0, JSON_COMPACT);
    writer_free(&document);
    char *bytes = writer_reserve(&document, size + 1);
    bytes[json_dumpb(t.main, bytes, size, JSON_COMPACT)] = '\0';
    json_decref(t.main);
    arena_free(&t.arena);
    free(text);
    return bytes;
}
