/* The listing of the fetch plan. Fetches are numbered from 1. */
#include "planner/explain/explain.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/vec.h"
#include "planner/explain/reasons.h"
#include "planner/program.h"
#include "schema/coercion.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"
#include "schema/operation.h"

/* Reads a fetch's body back from its pieces. */

struct explained_variable {
    struct str name;
    struct str value; /* JSON, with `$name` for the client's variables and `<context N>` for contexts */
};

/* A fetch with contexts is shown with one instance. */
struct explained_body {
    struct str query;
    VEC(struct explained_variable) variables; /* without the representations */
};

enum { MAX_DEPTH = 4096, REPRESENTATIONS_MARK = 1 };

/* Two texts of one length. Where `shown` names a hole, `json` has a number, so that it can be parsed. */
struct rendering {
    struct buffer shown, json;
};

static void render_piece(struct rendering *r, const struct program *program,
                         const struct operation *operation, const struct program_piece *piece)
{
    struct str text = piece->kind == PIECE_INSTANCE ? STR("0") : program_str(program, piece->text);
    const struct operation_variable *variable =
        piece->kind == PIECE_VARIABLE ? operation->variables.items[piece->index] : NULL;
    bool is_literal = variable && variable_is_literal(variable->name);
    text = is_literal ? variable->default_json : text;
    switch (is_literal ? PIECE_TEXT : piece->kind) {
    case PIECE_TEXT:
    case PIECE_DEFAULTS:
    case PIECE_INSTANCE:
        while (text.len > 0) {
            struct str run = str_cut(&text, COERCION_DEFAULT_MARK);
            buffer_append(&r->shown, run);
            buffer_append(&r->json, run);
        }
        break;
    case PIECE_VARIABLE:
        buffer_format(&r->shown, "$%.*s", STR_ARG(variable->name));
        break;
    case PIECE_REPRESENTATIONS:
        buffer_append_char(&r->shown, REPRESENTATIONS_MARK);
        break;
    case PIECE_CONTEXT:
        buffer_format(&r->shown, "<context %u>", piece->index);
        break;
    case PIECE_EACH_INSTANCE:
        break;
    }
    while (buffer_need(&r->json).len < buffer_need(&r->shown).len)
        buffer_append_char(&r->json, '1');
}

static struct explained_body explain_body(struct arena *arena, const struct program *program,
                                          const struct operation *operation,
                                          const struct program_fetch *fetch)
{
    struct rendering r = { buffer_in(arena), buffer_in(arena) };
    for (uint32_t i = 0; i < fetch->body.count; i++)
        render_piece(&r, program, operation, &program->pieces.items[fetch->body.first + i]);

    struct diag diag;
    const struct json_value *root = json_parse(arena, buffer_need(&r.json), MAX_DEPTH, &diag);
    if (!root && diag.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    const struct json_value *query = json_member(root, STR("query"));
    const struct json_value *variables = json_member(root, STR("variables"));
    struct explained_body body = { .query = query ? query->text : buffer_need(&r.shown) };
    for (const struct json_value *each = variables ? variables->first : NULL; each; each = each->next) {
        struct str value = { r.shown.data + (each->raw.ptr - r.json.data), each->raw.len };
        if (!memchr(value.ptr, REPRESENTATIONS_MARK, value.len))
            VEC_PUSH(arena, body.variables, (struct explained_variable){ each->key, value });
    }
    return body;
}

/* The fetch plan as a Mermaid flowchart. */

static bool is_word_character(struct str text, size_t index)
{
    char c = index < text.len ? str_lower_char(text.ptr[index]) : ' ';
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c & 0x80);
}

/* A label is read as HTML and as Markdown, so all punctuation that could mean something is an entity. */
static void write_label(struct buffer *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        bool is_within_word = c == '_' && is_word_character(text, i - 1) && is_word_character(text, i + 1);
        if (is_word_character(text, i) || is_within_word || (c && strchr(" .,-{}[]", c)))
            buffer_append_char(out, c);
        else
            buffer_format(out, "#%d;", c);
    }
}

static void write_reason(struct buffer *out, const struct reason *reason)
{
    buffer_append(out, STR("<br/>"));
    write_label(out, reason->type);
    buffer_append(out, STR(" {"));
    VEC_EACH (field, reason->fields) {
        buffer_append_char(out, ' ');
        write_label(out, field.name);
    }
    buffer_append(out, STR(" }"));
    if (reason->path.len > 0) {
        buffer_append(out, STR(" at "));
        write_label(out, reason->path);
    }
}

static void write_edge(struct buffer *out, uint32_t from, uint32_t to, const struct fetch_reasons *reasons)
{
    bool has_label = false;
    buffer_format(out, "  fetch%u -->", from + 1);
    VEC_EACH (input, reasons->inputs) {
        if (input.from != from)
            continue;
        buffer_format(out, "%s%s ", has_label ? "<br/>" : "|\"", input.use);
        write_label(out, input.field);
        has_label = true;
    }
    buffer_format(out, "%s fetch%u\n", has_label ? "\"|" : "", to + 1);
}

static void explain_mermaid(const struct program *program, const struct fetch_reasons *reasons,
                            struct buffer *out)
{
    buffer_append(out, STR("flowchart TD\n"));
    if (program->fetches.count == 0)
        buffer_append(out, STR("  router[\"No fetches. The router answers this itself.\"]\n"));
    VEC_EACH (fetch, program->fetches) {
        buffer_format(out, "  fetch%u[\"Fetch %u, <b>", fetch_index + 1, fetch_index + 1);
        write_label(out, program_str(program, fetch.subgraph_name));
        buffer_append(out, STR("</b>"));
        if (program_fetch_is_deferred(program, fetch_index))
            buffer_append(out, STR(", deferred"));
        if (fetch.fallback_for != PROGRAM_NONE)
            buffer_format(out, "<br/>only for objects that %u leaves out", fetch.fallback_for + 1);
        VEC_EACH (reason, reasons[fetch_index].reasons)
            write_reason(out, &reason);
        buffer_append(out, STR("\"]\n"));
    }
    VEC_EACH (fetch, program->fetches)
        PROGRAM_EACH (dependent, program, indexes, fetch.dependents)
            write_edge(out, fetch_index, *dependent, &reasons[*dependent]);
}

enum { INDENT = 2 };

struct plan_lister {
    struct arena arena;
    const struct program *program;
    const struct operation *operation;
    enum explain_format format;
    struct buffer *out;
    const struct fetch_reasons *reasons; /* by fetch */
};

static void write_query(struct plan_lister *l, struct str query, uint32_t indent, struct buffer *out)
{
    struct diag diag;
    const struct ast_document *document =
        parse_document(&l->arena, query, (struct parse_limits){ UINT32_MAX, MAX_DEPTH }, &diag);
    if (document)
        print_document(out, document, indent);
    else
        buffer_format(out, "%*s%.*s\n", (int)indent, "", STR_ARG(query));
}

static void write_target_text(struct buffer *out, const struct reason *target, bool names_list)
{
    if (target->path.len == 0 && target->list.len == 0)
        return;
    buffer_format(out, "  at %.*s", STR_ARG(target->path.len > 0 ? target->path : STR("the root")));
    if (target->has_other_paths)
        buffer_append(out, STR(" and elsewhere"));
    VEC_EACH (type, target->takes)
        buffer_format(out, "%s%.*s", type_index == 0 ? " on " : " | ", STR_ARG(type));
    if (target->list.len > 0)
        buffer_format(out, ": %.*s %.*s", STR_ARG(target->type), STR_ARG(target->representation));
    if (names_list)
        buffer_format(out, " in %.*s", STR_ARG(target->list));
    buffer_append_char(out, '\n');
}

static void write_fetch_text(struct plan_lister *l, uint32_t index)
{
    struct buffer *out = l->out;
    const struct program_fetch *fetch = &l->program->fetches.items[index];
    const struct fetch_reasons *listed = &l->reasons[index];
    struct explained_body body = explain_body(&l->arena, l->program, l->operation, fetch);
    buffer_format(out, "%sFetch %u: %.*s, step %u", index > 0 ? "\n" : "", index + 1,
                  STR_ARG(program_str(l->program, fetch->subgraph_name)), fetch->step);
    VEC_EACH (number, listed->after)
        buffer_format(out, "%s%u", number_index == 0 ? ", after " : " and ", number + 1);
    if (fetch->fallback_for != PROGRAM_NONE)
        buffer_format(out, ", only for objects that %u leaves out", fetch->fallback_for + 1);
    if (program_fetch_is_deferred(l->program, index))
        buffer_append(out, STR(", deferred"));
    buffer_append_char(out, '\n');
    VEC_EACH (target, listed->reasons)
        write_target_text(out, &target, fetch->lists.count > 1);
    VEC_EACH (context, listed->contexts)
        buffer_format(out, "  context %u: %.*s\n", context_index, STR_ARG(context));
    VEC_EACH (variable, body.variables)
        buffer_format(out, "  with $%.*s = %.*s\n", STR_ARG(variable.name), STR_ARG(variable.value));
    write_query(l, body.query, INDENT, out);
}

static void write_string_after(struct buffer *out, const char *before, struct str text)
{
    buffer_append(out, str_from(before));
    json_write_string(out, text);
}

static void write_target_json(struct buffer *out, const struct reason *target)
{
    write_string_after(out, "{\"path\":", target->path);
    if (target->has_other_paths)
        buffer_append(out, STR(",\"has_other_paths\":true"));
    VEC_EACH (type, target->takes)
        write_string_after(out, type_index == 0 ? ",\"only_types\":[" : ",", type);
    if (target->takes.count > 0)
        buffer_append_char(out, ']');
    if (target->list.len > 0) {
        write_string_after(out, ",\"list\":", target->list);
        write_string_after(out, ",\"type\":", target->type);
        write_string_after(out, ",\"representation\":", target->representation);
    }
    buffer_append_char(out, '}');
}

static void write_unless_empty(struct buffer *out, const char *before, struct str text)
{
    if (text.len > 0)
        write_string_after(out, before, text);
}

static void write_reasons_json(const struct fetch_reasons *fetch, struct buffer *out)
{
    buffer_append(out, STR(",\"reasons\":["));
    VEC_EACH (reason, fetch->reasons) {
        write_string_after(out, reason_index > 0 ? ",{\"type\":" : "{\"type\":", reason.type);
        write_unless_empty(out, ",\"path\":", reason.path);
        write_unless_empty(out, ",\"key\":", reason.key);
        buffer_append(out, STR(",\"fields\":["));
        VEC_EACH (field, reason.fields) {
            write_string_after(out, field_index > 0 ? ",{\"name\":" : "{\"name\":", field.name);
            write_unless_empty(out, ",\"requires\":", field.requires_fields);
            buffer_append(out, field.is_for_client ? STR("}") : STR(",\"only_for_fetches\":true}"));
        }
        buffer_append(out, STR("]}"));
    }
    buffer_append(out, STR("],\"inputs\":["));
    VEC_EACH (input, fetch->inputs) {
        buffer_format(out, "%s{\"from\":%u", input_index > 0 ? "," : "", input.from + 1);
        write_string_after(out, ",\"field\":", input.field);
        buffer_format(out, ",\"use\":\"%s\"}", input.use);
    }
    buffer_append_char(out, ']');
}

static void write_fetch_json(struct plan_lister *l, uint32_t index)
{
    struct buffer *out = l->out;
    const struct program_fetch *fetch = &l->program->fetches.items[index];
    const struct fetch_reasons *listed = &l->reasons[index];
    struct explained_body body = explain_body(&l->arena, l->program, l->operation, fetch);
    buffer_format(out, "%s{\"id\":%u", index > 0 ? "," : "", index + 1);
    write_string_after(out, ",\"subgraph\":", program_str(l->program, fetch->subgraph_name));
    buffer_format(out, ",\"step\":%u,\"after\":[", fetch->step);
    VEC_EACH (number, listed->after)
        buffer_format(out, "%s%u", number_index > 0 ? "," : "", number + 1);
    buffer_append_char(out, ']');
    if (fetch->fallback_for != PROGRAM_NONE)
        buffer_format(out, ",\"rescues\":%u", fetch->fallback_for + 1);
    if (program_fetch_is_deferred(l->program, index))
        buffer_append(out, STR(",\"deferred\":true"));
    buffer_append(out, STR(",\"targets\":["));
    VEC_EACH (target, listed->reasons) {
        buffer_append(out, target_index > 0 ? STR(",") : STR(""));
        write_target_json(out, &target);
    }
    buffer_append(out, STR("],\"contexts\":["));
    VEC_EACH (context, listed->contexts)
        write_string_after(out, context_index > 0 ? "," : "", context);
    buffer_append(out, STR("],\"variables\":{"));
    VEC_EACH (variable, body.variables) {
        write_string_after(out, variable_index > 0 ? "," : "", variable.name);
        write_string_after(out, ":", variable.value);
    }
    struct buffer query = buffer_in(&l->arena);
    write_query(l, body.query, 0, &query);
    write_string_after(out, "},\"operation\":", buffer_need(&query));
    write_reasons_json(listed, out);
    buffer_append_char(out, '}');
}

static void list_plan(void *context)
{
    struct plan_lister *l = context;
    const struct program *program = l->program;
    l->reasons = explain_reasons(&l->arena, program, l->operation->schema, l->format != EXPLAIN_TEXT);
    if (l->format == EXPLAIN_MERMAID)
        explain_mermaid(program, l->reasons, l->out);
    else
        for (uint32_t i = 0; i < program->fetches.count; i++)
            (l->format == EXPLAIN_JSON ? write_fetch_json : write_fetch_text)(l, i);
}

void explain_plan(const struct program *program, const struct operation *operation,
                  enum explain_format format, struct buffer *out)
{
    struct plan_lister lister = { .program = program, .operation = operation, .format = format, .out = out };
    if (format == EXPLAIN_JSON)
        buffer_append(out, STR("{\"fetches\":["));
    else if (format == EXPLAIN_TEXT && program->fetches.count == 0)
        buffer_append(out, STR("No fetches: the router answers this itself.\n"));
    if (guard_run(GUARD_UNLIMITED, list_plan, &lister) != GUARD_DONE)
        out->failed = true;
    if (format == EXPLAIN_JSON)
        buffer_append(out, STR("]}\n"));
    arena_free(&lister.arena);
}
