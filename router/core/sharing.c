#include "router/core/sharing.h"

#include <sys/param.h>

enum { MAX_WALK_STEPS = 20000 };

bool sharing_is_request_id(const struct config_subgraph *settings, struct str name)
{
    return http_word_is(name, STR("x-request-id")) ||
           config_strings_contain(settings->request_id_headers, name);
}

static bool is_ignored(const struct config_subgraph *settings, struct str name)
{
    if (http_word_is(name, STR("traceparent")) || http_word_is(name, STR("tracestate")) ||
        sharing_is_request_id(settings, name))
        return true;
    VEC_EACH (ignored, settings->ignored_headers)
        if (str_equal_ignoring_case(name, ignored))
            return true;
    return false;
}

const struct http_header *sharing_next_header(const struct config_subgraph *settings,
                                              struct http_headers headers, uint32_t *index)
{
    while (*index < headers.count) {
        const struct http_header *header = &headers.items[(*index)++];
        if (!is_ignored(settings, header->name))
            return header;
    }
    return NULL;
}

uint64_t sharing_hash_headers(const struct config_subgraph *settings, struct http_headers headers,
                              uint64_t seed)
{
    uint32_t index = 0;
    for (const struct http_header *header; (header = sharing_next_header(settings, headers, &index));)
        seed = hash_bytes(header->value, seed);
    return seed;
}

bool sharing_headers_equal(const struct config_subgraph *settings, struct http_headers a,
                           struct http_headers b)
{
    for (uint32_t a_index = 0, b_index = 0;;) {
        const struct http_header *left = sharing_next_header(settings, a, &a_index);
        const struct http_header *right = sharing_next_header(settings, b, &b_index);
        if (!left || !right)
            return !left && !right;
        if (!str_equal_ignoring_case(left->name, right->name) || !str_equal(left->value, right->value))
            return false;
    }
}

struct http_headers sharing_answer_headers(const struct config_subgraph *settings, struct http_headers answer,
                                           struct arena *arena)
{
    struct http_headers kept = { arena_alloc(arena, (answer.count + 1) * sizeof *answer.items), 0 };
    uint32_t index = 0;
    for (const struct http_header *header;
         kept.items && (header = sharing_next_header(settings, answer, &index));)
        kept.items[kept.count++] = *header;
    return kept;
}

/* Selections */

struct asked_selection selection_of_target(const struct schema *schema, const struct program *program,
                                           const struct program_target *target)
{
    return (struct asked_selection){ schema, program,
                                     schema_find_type(schema, program_str(program, target->type_name)),
                                     &program->shapes.items[target->shape], NULL };
}

const struct schema_field *selection_field(const struct asked_selection *selection,
                                           const struct program_scan *scan)
{
    const struct program *program = selection->program;
    struct str text = scan->call.count > 0
                          ? program_str(program, program->pieces.items[scan->call.first].text)
                          : program_bare_key(program, scan->key);
    struct str name = { text.ptr, 0 };
    while (name.len < text.len && is_name_character(text.ptr[name.len]))
        name.len++;
    return schema_find_field(selection->schema, selection->type, name);
}

struct asked_selection selection_below(const struct asked_selection *selection,
                                       const struct program_scan *scan, const struct schema_field *field)
{
    const struct program *program = selection->program;
    struct asked_selection below = { selection->schema, program, field->type.named,
                                     &program->shapes.items[scan->shape], NULL };
    /* A subgraph may give a field a narrower type than the supergraph does. */
    if (type_is_abstract(below.type) && below.shape->type != PROGRAM_NONE)
        below.type = schema_find_type(below.schema,
                                      program_str(program, program->names.items[below.shape->type].text));
    return below;
}

bool selection_narrow(struct asked_selection *selection, struct str type_name)
{
    const struct program *program = selection->program;
    PROGRAM_EACH (index, program, indexes, program->scans.items[selection->shape->scans.first].values) {
        const struct program_name *name = *index == PROGRAM_NONE ? NULL : &program->names.items[*index];
        if (!name || !str_equal(program_str(program, name->text), type_name))
            continue;
        selection->type = schema_find_type(selection->schema, type_name);
        selection->shape = program_shape_for(program, selection->shape, name->branch);
        return selection->type != NULL;
    }
    return false;
}

struct walk {
    selection_visitor *visit;
    void *context;
    int32_t steps_left;
};

static void walk_selection(struct walk *w, struct asked_selection selection)
{
    const struct program *program = selection.program;
    if (!selection.type || --w->steps_left < 0) {
        w->steps_left = -1;
        return;
    }
    if (selection.shape->cases.count > 0) {
        PROGRAM_EACH (name, program, names, program->tables.items[selection.shape->table].types)
            walk_selection(w, (struct asked_selection){
                                  selection.schema, program,
                                  schema_find_type(selection.schema, program_str(program, name->text)),
                                  program_shape_for(program, selection.shape, name->branch), NULL });
        return;
    }
    if (!w->visit(w->context, selection.type, NULL))
        return;
    PROGRAM_EACH (scan, program, scans, selection.shape->fields) {
        const struct schema_field *field =
            selection.only && scan != selection.only ? NULL : selection_field(&selection, scan);
        if (field && --w->steps_left >= 0 && w->visit(w->context, selection.type, field) &&
            scan->kind == SCAN_OBJECT)
            walk_selection(w, selection_below(&selection, scan, field));
    }
}

bool selection_walk(struct asked_selection selection, selection_visitor *visit, void *context)
{
    struct walk w = { visit, context, MAX_WALK_STEPS };
    walk_selection(&w, selection);
    return w.steps_left >= 0;
}

/* Rules */

const struct config_rule *sharing_find_rule(const struct config_subgraph *settings,
                                            const struct schema_type *type, const struct schema_field *field)
{
    for (uint32_t i = settings->cache.rules.count; i-- > 0;) {
        const struct config_rule *rule = &settings->cache.rules.items[i];
        if (str_equal(rule->type, type->element.name) &&
            str_equal(rule->field, field ? field->element.name : STR("")))
            return rule;
    }
    return NULL;
}

/* What the rules say of one field, or of a type. */
struct effective_rule {
    bool has_rule;
    struct config_bound ttl_ms;
    enum config_scope scope;
};

static void inherit(struct effective_rule *effective, const struct config_rule *rule)
{
    if (!rule)
        return;
    effective->has_rule = true;
    effective->ttl_ms = effective->ttl_ms.is_set ? effective->ttl_ms : rule->ttl_ms;
    effective->scope = effective->scope != CONFIG_SCOPE_UNSET ? effective->scope : rule->scope;
}

static struct effective_rule own_effective_rule(const struct config_subgraph *settings,
                                                const struct schema_type *type,
                                                const struct schema_field *field)
{
    struct effective_rule effective = { 0 };
    if (field)
        inherit(&effective, sharing_find_rule(settings, type, field));
    inherit(&effective, sharing_find_rule(settings, type, NULL));
    return effective;
}

struct judge {
    const struct config_subgraph *settings;
    struct sharing_policy policy;
    bool has_fields, is_covered;
};

static void tighten(struct judge *j, struct effective_rule effective)
{
    if (effective.ttl_ms.is_set)
        j->policy.ttl_ms = MIN(j->policy.ttl_ms, effective.ttl_ms.value);
    j->policy.is_private |= effective.has_rule && effective.scope != CONFIG_SCOPE_PUBLIC;
}

/* A type takes what its own rules leave open from those of its interfaces. An @interfaceObject stands for all
 * of its implementations, so theirs restrict it. */
static struct effective_rule apply_rules(struct judge *j, const struct schema_type *type,
                                         const struct schema_field *field)
{
    struct effective_rule effective = { 0 };
    for (int is_of_field = field != NULL; is_of_field >= 0; is_of_field--) {
        inherit(&effective, sharing_find_rule(j->settings, type, is_of_field ? field : NULL));
        VEC_EACH (interface, type->interfaces)
            inherit(&effective, sharing_find_rule(j->settings, interface, is_of_field ? field : NULL));
    }
    tighten(j, effective);
    for (uint32_t i = 0; type_is_abstract(type) && i < type->possible_types.count; i++)
        tighten(j, own_effective_rule(j->settings, type->possible_types.items[i], field));
    return effective;
}

static bool judge_outermost(void *context, const struct schema_type *type, const struct schema_field *field)
{
    struct judge *j = context;
    if (field || !j->has_fields) {
        struct effective_rule effective = apply_rules(j, type, field);
        j->policy.has_ttl &= effective.ttl_ms.is_set;
        j->is_covered &= effective.has_rule;
    }
    return !field;
}

static bool judge_any(void *context, const struct schema_type *type, const struct schema_field *field)
{
    if (field)
        apply_rules(context, type, field);
    return true;
}

struct sharing_policy sharing_policy_of(const struct config_subgraph *settings,
                                        struct asked_selection selection)
{
    if (settings->cache.rules.count == 0)
        return (struct sharing_policy){ .ttl_ms = UINT64_MAX };
    struct judge j = { settings,
                       { .has_ttl = true, .ttl_ms = UINT64_MAX },
                       selection.shape->fields.count > 0 && selection.shape->cases.count == 0,
                       true };
    if (!selection_walk(selection, judge_outermost, &j) || !selection_walk(selection, judge_any, &j))
        return (struct sharing_policy){ .has_ttl = true, .is_private = true };
    j.policy.is_public = j.is_covered && !j.policy.is_private;
    return j.policy;
}
