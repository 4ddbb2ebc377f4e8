/* The listing of the fetch plan. Fetches are numbered from 1. */
#include "planner/explain.h"

#include "base/buffer.h"
#include "base/json.h"
#include "planner/explain_body.h"
#include "planner/explain_mermaid.h"
#include "planner/explain_reasons.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"
#include "schema/operation.h"

enum { MAX_QUERY_DEPTH = 4096, INDENT = 2 };

typedef VEC(uint32_t) number_list;

struct listed_target {
    struct str list; /* its key in the subgraph's `data`; empty for a root target */
    struct explained_target explained;
};

struct listed_fetch {
    const struct program_fetch *fetch;
    uint32_t number;
    number_list after;
    bool is_deferred; /* the first part of the response does not wait for it */
    VEC(struct listed_target) targets;
    VEC(struct str) contexts;
    struct explained_body body;
};

struct plan_lister {
    struct arena arena;
    const struct program *program;
    const struct operation *operation;
    enum explain_format format;
    struct buffer *out;
    const struct fetch_reasons *reasons; /* by fetch; not for text */
};

static void add_targets(struct target_explainer *x, struct listed_fetch *listed, struct str list,
                        struct program_range targets)
{
    for (uint32_t i = 0; i < targets.count; i++) {
        const struct program_target *target = &x->program->targets.items[targets.first + i];
        VEC_PUSH(x->arena, listed->targets, (struct listed_target){ list, explain_target(x, target) });
    }
}

static void describe(struct plan_lister *l, struct target_explainer *x, struct listed_fetch *listed)
{
    const struct program *program = l->program;
    const struct program_fetch *fetch = listed->fetch;
    if (fetch->root_target != PROGRAM_NONE)
        add_targets(x, listed, STR(""), (struct program_range){ fetch->root_target, 1 });
    for (uint32_t i = 0; i < fetch->lists.count; i++) {
        const struct program_list *list = &program->lists.items[fetch->lists.first + i];
        for (uint32_t j = 0; j < list->groups.count; j++)
            add_targets(x, listed, program_str(program, list->key),
                        program->groups.items[list->groups.first + j].targets);
    }
    for (uint32_t i = 0; i < fetch->contexts.count; i++)
        VEC_PUSH(x->arena, listed->contexts,
                 explain_context(x, &program->contexts.items[fetch->contexts.first + i]));
    listed->body = explain_body(x->arena, program, l->operation, fetch);
}

static void write_query(struct plan_lister *l, struct str query, uint32_t indent, struct buffer *out)
{
    struct diag diag;
    const struct ast_document *document =
        parse_document(&l->arena, query, (struct parse_limits){ UINT32_MAX, MAX_QUERY_DEPTH }, &diag);
    if (document)
        print_document(out, document, indent);
    else
        buffer_format(out, "%*s%.*s\n", (int)indent, "", STR_ARG(query));
}

static void write_target_text(struct buffer *out, const struct listed_target *target, bool names_list)
{
    const struct explained_target *explained = &target->explained;
    if (explained->path.len == 0 && explained->type.len == 0)
        return;
    buffer_format(out, "  at %.*s", STR_ARG(explained->path.len > 0 ? explained->path : STR("the root")));
    if (explained->has_other_paths)
        buffer_append(out, STR(" and elsewhere"));
    VEC_EACH (type, explained->takes)
        buffer_format(out, "%s%.*s", type_index == 0 ? " on " : " | ", STR_ARG(type));
    if (explained->type.len > 0)
        buffer_format(out, ": %.*s %.*s", STR_ARG(explained->type), STR_ARG(explained->fields));
    if (names_list)
        buffer_format(out, " in %.*s", STR_ARG(target->list));
    buffer_append_char(out, '\n');
}

static void write_fetch_text(struct plan_lister *l, const struct listed_fetch *listed)
{
    struct buffer *out = l->out;
    const struct program_fetch *fetch = listed->fetch;
    buffer_format(out, "%sFetch %u: %.*s, step %u", listed->number > 1 ? "\n" : "", listed->number,
                  STR_ARG(program_str(l->program, fetch->subgraph_name)), fetch->step);
    VEC_EACH (number, listed->after)
        buffer_format(out, "%s%u", number_index == 0 ? ", after " : " and ", number);
    if (fetch->rescues != PROGRAM_NONE)
        buffer_format(out, ", only for objects that %u leaves out", fetch->rescues + 1);
    if (listed->is_deferred)
        buffer_append(out, STR(", deferred"));
    buffer_append_char(out, '\n');
    VEC_EACH (target, listed->targets)
        write_target_text(out, &target, fetch->lists.count > 1);
    VEC_EACH (context, listed->contexts)
        buffer_format(out, "  context %u: %.*s\n", context_index, STR_ARG(context));
    VEC_EACH (variable, listed->body.variables)
        buffer_format(out, "  with $%.*s = %.*s\n", STR_ARG(variable.name), STR_ARG(variable.value));
    write_query(l, listed->body.query, INDENT, out);
}

static void write_string_after(struct buffer *out, const char *before, struct str text)
{
    buffer_append(out, str_from(before));
    json_write_string(out, text);
}

static void write_target_json(struct buffer *out, const struct listed_target *target)
{
    const struct explained_target *explained = &target->explained;
    write_string_after(out, "{\"path\":", explained->path);
    if (explained->has_other_paths)
        buffer_append(out, STR(",\"has_other_paths\":true"));
    VEC_EACH (type, explained->takes)
        write_string_after(out, type_index == 0 ? ",\"only_types\":[" : ",", type);
    if (explained->takes.count > 0)
        buffer_append_char(out, ']');
    if (explained->type.len > 0) {
        write_string_after(out, ",\"list\":", target->list);
        write_string_after(out, ",\"type\":", explained->type);
        write_string_after(out, ",\"representation\":", explained->fields);
    }
    buffer_append_char(out, '}');
}

static void write_fetch_json(struct plan_lister *l, const struct listed_fetch *listed)
{
    struct buffer *out = l->out;
    const struct program_fetch *fetch = listed->fetch;
    buffer_format(out, "%s{\"id\":%u", listed->number > 1 ? "," : "", listed->number);
    write_string_after(out, ",\"subgraph\":", program_str(l->program, fetch->subgraph_name));
    buffer_format(out, ",\"step\":%u,\"after\":[", fetch->step);
    VEC_EACH (number, listed->after)
        buffer_format(out, "%s%u", number_index > 0 ? "," : "", number);
    buffer_append_char(out, ']');
    if (fetch->rescues != PROGRAM_NONE)
        buffer_format(out, ",\"rescues\":%u", fetch->rescues + 1);
    if (listed->is_deferred)
        buffer_append(out, STR(",\"deferred\":true"));
    buffer_append(out, STR(",\"targets\":["));
    VEC_EACH (target, listed->targets) {
        buffer_append(out, target_index > 0 ? STR(",") : STR(""));
        write_target_json(out, &target);
    }
    buffer_append(out, STR("],\"contexts\":["));
    VEC_EACH (context, listed->contexts)
        write_string_after(out, context_index > 0 ? "," : "", context);
    buffer_append(out, STR("],\"variables\":{"));
    VEC_EACH (variable, listed->body.variables) {
        write_string_after(out, variable_index > 0 ? "," : "", variable.name);
        write_string_after(out, ":", variable.value);
    }
    struct buffer query = buffer_in(&l->arena);
    write_query(l, listed->body.query, 0, &query);
    write_string_after(out, "},\"operation\":", buffer_need(&query));
    explain_reasons_as_json(&l->reasons[listed->number - 1], out);
    buffer_append_char(out, '}');
}

static void list_plan(void *context)
{
    struct plan_lister *l = context;
    const struct program *program = l->program;
    struct target_explainer explainer = explain_targets_of(&l->arena, program);
    if (l->format != EXPLAIN_TEXT)
        l->reasons = explain_reasons(&explainer, l->operation->schema);
    if (l->format == EXPLAIN_MERMAID) {
        explain_mermaid(program, l->reasons, l->out);
        return;
    }
    struct listed_fetch *fetches = ARENA_ARRAY(&l->arena, struct listed_fetch, program->fetches.count);
    for (uint32_t i = 0; i < program->fetches.count; i++) {
        struct listed_fetch *listed = &fetches[i];
        listed->fetch = &program->fetches.items[i];
        listed->number = i + 1;
        listed->is_deferred = program_fetch_is_deferred(program, i);
        struct program_range dependents = listed->fetch->dependents;
        for (uint32_t j = 0; j < dependents.count; j++)
            VEC_PUSH(&l->arena, fetches[program->indexes.items[dependents.first + j]].after, i + 1);
        describe(l, &explainer, listed);
        (l->format == EXPLAIN_JSON ? write_fetch_json : write_fetch_text)(l, listed);
    }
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
