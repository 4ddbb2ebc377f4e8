/* Lowers fetches to the program's lists, groups, targets and bodies, and puts the program together. */
#include "planner/lower/fetches.h"

#include "base/json.h"
#include "planner/arguments.h"
#include "planner/program_layout.h"

/* Writes a subgraph request's JSON as pieces: fixed text, and holes that the executor fills. */

/* Its buffers serve one fetch after another. */
struct body {
    const struct fetch *fetch;
    enum operation_kind kind;
    struct buffer fields;               /* with references to nested selection sets */
    struct buffer declarations, values; /* of the variables */
    uint32_t variable_count;
    struct buffer definitions, json;
};

enum {
    MAX_NAME_PART = 100,
    MAX_NAME = 2 * (MAX_NAME_PART + 2) + BUFFER_DECIMAL_BYTES,
    TEXT_PER_FIELD = 64,
    FIRST_PIECES = 64,
    FIRST_BODY_BYTES = 512
};

static struct str list_name(struct builder *builder, struct str stem, uint32_t list, bool has_contexts)
{
    if (list > 0)
        stem = builder_numbered(builder, stem, list);
    return has_contexts ? arena_format(builder->arena, "%.*s%c", STR_ARG(stem), INSTANCE_MARK) : stem;
}

static void add_member(struct buffer *out, struct str before, struct str name, struct str between,
                       struct str value)
{
    size_t length = before.len + name.len + between.len + value.len;
    if (!buffer_reserve(out, length))
        return;
    str_copy(str_copy(str_copy(str_copy(out->data + out->len, before), name), between), value);
    out->len += length;
}

static void add_variable(struct body *body, struct str name, struct str type, struct str value)
{
    bool is_first = body->variable_count++ == 0;
    guard_spend(4 + (int64_t)value.len / 16);
    add_member(&body->declarations, is_first ? STR("$") : STR(",$"), name, STR(":"), type);
    add_member(&body->values, is_first ? STR("\"") : STR(",\""), name, STR("\":"), value);
}

/* Some servers refuse a variable that is declared and not used. */
static void add_used_variables(struct builder *builder, struct body *body, struct str text)
{
    uint32_t mark = ++builder->planner->mark;
    for (str_cut(&text, '$'); text.len > 0; str_cut(&text, '$')) {
        struct str name = { text.ptr, 0 };
        while (name.len < text.len && is_name_character(text.ptr[name.len]))
            name.len++;
        guard_spend(4);
        struct subgraph_variable *variable = arguments_find_variable(builder->planner, name);
        if (variable && variable->mark != mark) {
            variable->mark = mark;
            add_variable(body, variable->name, variable->type, variable->template);
        }
    }
}

static char *copy_name_part(char *to, struct str part)
{
    for (size_t i = 0; i < part.len && i < MAX_NAME_PART; i++)
        *to++ = (char)(is_name_character(part.ptr[i]) ? part.ptr[i] : '_');
    return str_copy(to, STR("__"));
}

/* "Client__subgraph__3", to be found in the subgraph's logs. Empty if the client's operation has no name. */
static struct str operation_name(struct builder *builder, const struct fetch *fetch, char name[MAX_NAME])
{
    const struct planner *planner = builder->planner;
    struct str client = planner->request->operation->definition->name.text;
    if (client.len == 0)
        return STR("");
    char digits[BUFFER_DECIMAL_BYTES];
    char *end =
        copy_name_part(copy_name_part(name, client), planner->schema->subgraphs.items[fetch->subgraph]->name);
    end = str_copy(end, buffer_decimal(digits, fetch->index + 1));
    return (struct str){ name, (size_t)(end - name) };
}

static struct program_range add_body(struct builder *builder, struct body *body)
{
    VEC_EACH (directive, builder->planner->request->operation->definition->directives)
        arguments_print_directive(builder->planner, directive, location_of_operation(body->kind),
                                  &body->definitions);
    selections_expand(builder, buffer_need(&body->fields), &body->definitions);
    struct str definitions = buffer_need(&body->definitions);
    char room[MAX_NAME];
    struct str name = operation_name(builder, body->fetch, room);
    add_used_variables(builder, body, definitions);
    bool has_variables = body->variable_count > 0;

    struct buffer *json = &body->json;
    buffer_append(json, STR("{\"query\":\""));
    buffer_append(json, keyword_of_operation(body->kind));
    if (name.len > 0)
        buffer_append_char(json, ' ');
    buffer_append(json, name);
    if (has_variables) {
        buffer_append_char(json, '(');
        buffer_append(json, buffer_need(&body->declarations));
        buffer_append_char(json, ')');
    }
    buffer_append(json, definitions);
    if (name.len > 0)
        buffer_append(json, STR("\",\"operationName\":\""));
    buffer_append(json, name);
    buffer_append_char(json, '"');
    if (has_variables) {
        buffer_append(json, STR(",\"variables\":{"));
        buffer_append(json, buffer_need(&body->values));
        buffer_append_char(json, '}');
    }
    buffer_append_char(json, '}');
    return pieces_add(builder, buffer_need(json));
}

/* The fetch's lists, groups and targets. */

/* One `_entities` field. It has at most one *group* for each type: targets that ask the same of it, wherever
 * in the response they sit. */
struct planned_list {
    VEC(target_list *) groups;
    bool is_exclusive;
};

typedef VEC(struct planned_list *) entity_lists;

static bool can_share_children(const struct builder *builder, const struct target *target)
{
    if (builder->has_contexts || target->part->source->node->hides_types)
        return false;
    VEC_EACH (selection, target->selections)
        if (selection->child && selection->field->child->subqueries > 1)
            return false;
    return true;
}

static void add_target(struct builder *builder, struct target *target)
{
    const struct source *source = target->part->source;
    struct node *node = source->node;
    struct program_target lowered = {
        .table = tables_index(builder, node),
        .takes_untyped = source->takes_untyped,
        .type_name = builder_text(builder, source->local_type->element.name),
        .shape = shapes_add(builder, source, &target->calls, &target->key_fields),
        .fallback_for = target->fallback_for ? target->fallback_for->index : PROGRAM_NONE,
    };
    if (source->kind == SOURCE_ENTITIES) {
        lowered.opening =
            builder_join(builder, STR("{\"__typename\":\""), source->local_type->element.name, STR("\""));
        lowered.members = representations_add_members(builder, target->part->source->node, &target->inputs,
                                                      &target->key->fields, target->skips_null_key);
        lowered.shares_children = can_share_children(builder, target);
    }
    if (target->branches.count < node->branches.count || (node->hides_types && !source->takes_untyped))
        lowered.branches = tables_branches(builder, target->branches.items, target->branches.count);
    tables_draft(builder, node)->is_taken = true;
    target->index = builder->targets.count;
    BUILDER_PUSH(builder, targets, lowered);
}

static void open_condition(const struct schema_type *type, struct buffer *out)
{
    buffer_append(out, STR("...on "));
    buffer_append(out, type->element.name);
    buffer_append_char(out, '{');
}

static void print_target(struct builder *builder, const struct target *target, struct buffer *out)
{
    const struct source *source = target->part->source;
    if (source->kind == SOURCE_ENTITIES && !shapes_reads_typename(source)) {
        open_condition(source->local_type, out);
        selections_print(builder, source, &target->calls, out);
        key_fields_print(&target->key_fields, out);
        buffer_append_char(out, '}');
        return;
    }
    selections_print(builder, source, &target->calls, out);
    if (target->key_fields.count == 0)
        return;
    VEC_EACH (type, schema_type_join(source->local_type, source->subgraph)->possible_types) {
        buffer_append_char(out, ' ');
        open_condition(type, out);
        key_fields_print(&target->key_fields, out);
        buffer_append_char(out, '}');
    }
}

/* The nth group of a type goes into the nth list, and in a mutation into none before the last. Entities that
 * come by a real interface's key can have any of its types, so they get a list to themselves. */
static void add_to_list(struct builder *builder, entity_lists *lists, target_list *group)
{
    const struct source *source = group->items[0]->part->source;
    struct map_entry *entry = map_entry(&builder->planner->interned, builder->arena, group->items[0]->fetch,
                                        source->local_type->element.name);
    uint32_t *next = entry->value = entry->value ? entry->value : ARENA_NEW(builder->arena, uint32_t);
    bool is_exclusive = shapes_reads_typename(source);
    if (planner_keeps_order(builder->planner) && *next + 1 < lists->count)
        *next = lists->count - 1;
    while (*next < lists->count && (is_exclusive || lists->items[*next]->is_exclusive))
        ++*next;
    if (*next == lists->count)
        VEC_PUSH(builder->arena, *lists, ARENA_NEW(builder->arena, struct planned_list));
    struct planned_list *list = lists->items[(*next)++];
    list->is_exclusive = is_exclusive;
    VEC_PUSH(builder->arena, list->groups, group);
}

/* False if it surely prints as no other target of the fetch does. */
static bool may_have_twin(const struct fetch *fetch, const struct target *target)
{
    enum { FEW_TARGETS = 8 };
    const struct source *source = target->part->source;
    if (fetch->targets.count > FEW_TARGETS)
        return true;
    VEC_EACH (other, fetch->targets)
        if (other != target && other->part->source->local_type == source->local_type &&
            (other->calls.count == target->calls.count || shapes_reads_typename(source)))
            return true;
    return false;
}

/* In a mutation, one entity at two positions has its fields run for each. */
static target_list *find_group(struct builder *builder, const struct fetch *fetch,
                               const struct target *target)
{
    if (planner_keeps_order(builder->planner) || !may_have_twin(fetch, target))
        return ARENA_NEW(builder->arena, target_list);
    calls_assign_keys(builder, &target->calls);
    struct buffer *text = intern_begin(builder->planner);
    buffer_append(text, target->part->source->local_type->element.name);
    buffer_append_char(text, '{');
    print_target(builder, target, text);
    struct map_entry *entry = intern_finish(builder->planner, fetch);
    if (!entry->value)
        entry->value = ARENA_NEW(builder->arena, target_list);
    return entry->value;
}

static entity_lists arrange_lists(struct builder *builder, const struct fetch *fetch)
{
    entity_lists lists = { 0 };
    VEC_EACH (target, fetch->targets) {
        target->key_fields = key_fields_find(builder, target->part->source, target->key);
        target_list *group = find_group(builder, fetch, target);
        VEC_PUSH(builder->arena, *group, target);
        if (group->count == 1)
            add_to_list(builder, &lists, group);
    }
    return lists;
}

static void assign_keys(struct builder *builder, const struct planned_list *list)
{
    const struct target *first = list->groups.items[0]->items[0];
    call_list all = { first->calls.items, first->calls.count, first->calls.count };
    VEC_EACH (group, list->groups)
        VEC_EACH (target, *group)
            for (uint32_t i = 0; target != first && i < target->calls.count; i++)
                VEC_PUSH(builder->arena, all, target->calls.items[i]);
    if (all.count > first->calls.count)
        calls_sort_together(&all);
    calls_assign_keys(builder, &all);

    key_fields known = { 0 };
    struct key_field *typename_field = ARENA_NEW(builder->arena, struct key_field);
    typename_field->name = typename_field->key = STR("__typename");
    VEC_EACH (group, list->groups) {
        const key_fields *printed = &group->items[0]->key_fields;
        key_fields_assign_keys(builder, printed, &all, &known);
        VEC_EACH (target, *group) {
            VEC_EACH (field, target->key_fields)
                field->key = printed->items[field_index]->key;
            /* The keys of several types may look alike. */
            if (target->key_fields.count > 0 && list->groups.count > 1)
                VEC_PUSH(builder->arena, target->key_fields, typename_field);
            calls_restore_order(builder, &target->calls, target->branches.items[0]);
        }
    }
}

static void add_list(struct builder *builder, const struct planned_list *list, uint32_t index,
                     struct body *body)
{
    bool has_contexts = list->groups.items[0]->items[0]->part->has_contexts;
    struct str variable = list_name(builder, STR(REPRESENTATIONS_VARIABLE), index, has_contexts);
    add_variable(body, variable, STR("[_Any!]!"), STR("["));
    pieces_append_hole(&body->values, LIST_HOLE, index);
    buffer_append_char(&body->values, ']');
    if (index > 0 || has_contexts) {
        buffer_append(&body->fields,
                      list_name(builder, index > 0 ? STR(" " PROGRAM_LIST_KEY) : STR(PROGRAM_LIST_KEY), index,
                                has_contexts));
        buffer_append_char(&body->fields, ':');
    }
    buffer_append(&body->fields, STR("_entities(representations:$"));
    buffer_append(&body->fields, variable);
    buffer_append_char(&body->fields, ')');

    assign_keys(builder, list);
    uint32_t first_group = builder->groups.count;
    VEC_EACH (group, list->groups) {
        buffer_append_char(&body->fields, group_index == 0 ? '{' : ' ');
        print_target(builder, group->items[0], &body->fields);
        uint32_t first_target = builder->targets.count;
        VEC_EACH (target, *group)
            add_target(builder, target);
        BUILDER_PUSH(builder, groups,
                     (struct program_group){ BUILDER_RANGE(builder, targets, first_target) });
    }
    buffer_append_char(&body->fields, '}');

    struct str key = list_name(builder, STR(PROGRAM_LIST_KEY), index, false);
    BUILDER_PUSH(
        builder, lists,
        (struct program_list){ builder_text(builder, key), BUILDER_RANGE(builder, groups, first_group) });
}

static void add_contexts(struct builder *builder, const struct target *target, struct body *body)
{
    VEC_EACH (selection, target->selections) {
        VEC_EACH (need, selection->route->contexts) {
            uint32_t index = selection->first_context + need_index;
            struct buffer type = buffer_in(builder->arena);
            json_write_escaped(&type, selection->route->join->context_arguments.items[need_index].type);
            add_variable(body, arena_format(builder->arena, CONTEXT_VARIABLE "%u_%c", index, INSTANCE_MARK),
                         buffer_need(&type), STR(""));
            pieces_append_hole(&body->values, CONTEXT_HOLE, index);
            BUILDER_PUSH(builder, contexts,
                         representations_context(builder, target->part->source->node, need));
        }
    }
}

static void append_mark(struct body *body, char mark)
{
    buffer_append_char(&body->fields, mark);
    buffer_append_char(&body->declarations, mark);
    buffer_append_char(&body->values, mark);
}

static void add_entities(struct builder *builder, struct body *body)
{
    const struct target *first = body->fetch->targets.items[0];
    if (first->part->has_contexts)
        append_mark(body, BEGIN_MARK);
    entity_lists lists = arrange_lists(builder, body->fetch);
    VEC_EACH (list, lists)
        add_list(builder, list, list_index, body);
    if (first->part->has_contexts) {
        add_contexts(builder, first, body);
        append_mark(body, END_MARK);
    }
}

static void add_root(struct builder *builder, struct body *body)
{
    struct target *target = body->fetch->targets.items[0];
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (target->part->source->local_type == builder->planner->schema->roots[kind])
            body->kind = kind;
    calls_assign_keys(builder, &target->calls);
    calls_restore_order(builder, &target->calls, target->branches.items[0]);
    print_target(builder, target, &body->fields);
    add_target(builder, target);
}

static void add_fetch(struct builder *builder, const struct fetch *fetch, struct body *body)
{
    VEC_EACH (target, fetch->targets)
        target->calls = selections_gather(builder, target->part->source, target->selections.items,
                                          target->selections.count);

    uint32_t first_list = builder->lists.count;
    uint32_t first_context = builder->contexts.count;
    bool is_root = fetch->targets.items[0]->part->source->kind == SOURCE_ROOT;
    body->fetch = fetch;
    body->kind = OPERATION_QUERY;
    body->fields.len = body->declarations.len = body->values.len = body->definitions.len = body->json.len = 0;
    body->variable_count = 0;
    buffer_append_char(&body->fields, '{');
    (is_root ? add_root : add_entities)(builder, body);
    buffer_append_char(&body->fields, '}');

    struct program_fetch lowered = {
        .subgraph = fetch->subgraph,
        .subgraph_name =
            builder_text(builder, builder->planner->schema->subgraphs.items[fetch->subgraph]->name),
        .step = (uint32_t)fetch->step,
        .is_mutation = body->kind == OPERATION_MUTATION,
        .operation = builder->planner->request->operation->definition->kind,
        .body = add_body(builder, body),
        .root_target = is_root ? fetch->targets.items[0]->index : PROGRAM_NONE,
        .lists = BUILDER_RANGE(builder, lists, first_list),
        .contexts = BUILDER_RANGE(builder, contexts, first_context),
        .prerequisite_count = fetch->prerequisite_count,
        .dependents = { builder->indexes.count, fetch->dependents.count },
        .earlier_outputs = fetch->earlier_outputs,
        .fallback_for = fetch->fallback_for ? fetch->fallback_for->index : PROGRAM_NONE,
    };
    VEC_EACH (dependent, fetch->dependents)
        BUILDER_PUSH(builder, indexes, dependent->index);
    BUILDER_PUSH(builder, fetches, lowered);
}

static struct program *builder_finish(struct builder *builder)
{
#define COUNT(type, name) builder->name.count,
    struct program *program =
        program_allocate((const uint32_t[]){ PROGRAM_ARRAYS(COUNT) }, buffer_need(&builder->text));
    if (!program)
        guard_stop(GUARD_OUT_OF_MEMORY);
#define COPY(type, name)                                                                                     \
    if (builder->name.count > 0)                                                                             \
        memcpy((type *)program->name.items, builder->name.items, builder->name.count * sizeof(type));
    PROGRAM_ARRAYS(COPY)
    return program;
}

struct program *lower_graph(struct planner *planner, const struct graph *graph)
{
    /* The largest arrays start at about their final size, since growing leaves each old copy in the arena. */
    struct builder builder = { planner, planner->arena, .text = buffer_in(planner->arena) };
    VEC_RESERVE(planner->arena, builder.outputs, planner->field_count);
    VEC_RESERVE(planner->arena, builder.scans, planner->field_count);
    VEC_RESERVE(planner->arena, builder.indexes, 4 * planner->field_count);
    VEC_RESERVE(planner->arena, builder.shapes, planner->node_count * 2);
    VEC_RESERVE(planner->arena, builder.tables, planner->node_count);
    VEC_RESERVE(planner->arena, builder.table_drafts, planner->node_count);
    VEC_RESERVE(planner->arena, builder.branches, planner->node_count);
    VEC_RESERVE(planner->arena, builder.names, planner->node_count);
    VEC_RESERVE(planner->arena, builder.pieces, FIRST_PIECES);
    builder_grow_text(&builder, (size_t)planner->field_count * TEXT_PER_FIELD);

    struct fetch_plan plan = { 0 };
    tables_index(&builder, graph->root);
    VEC_EACH (phase, graph->phases)
        fetches_add_phase(&builder, &plan, phase);
    struct body body = { 0 };
    struct buffer *buffers[] = { &body.fields, &body.declarations, &body.values, &body.definitions,
                                 &body.json };
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        *buffers[i] = buffer_in(planner->arena);
        buffer_reserve(buffers[i], FIRST_BODY_BYTES);
    }
    VEC_EACH (fetch, plan.fetches)
        add_fetch(&builder, fetch, &body);
    tables_write(&builder);
    increments_write(&builder, &plan.fetches);
    sources_find(&builder);
    return builder_finish(&builder);
}
