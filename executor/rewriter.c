/* Takes out of a finished request's query what its `changes` say. Which text that gives depends on the data,
 * so the program has none for it: the request is parsed and printed again. */
#include "base/json.h"
#include "base/map.h"
#include "executor/reuse.h"
#include "executor/subgraph_request.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"

enum { MAX_QUERY_DEPTH = 4096 };

struct rewriter {
    struct execution *e;
    struct arena *arena;
    struct subgraph_request *request;
    struct ast_document *document;
    struct map fragments; /* by name */
    struct map used;      /* the names of variables, with a NULL scope, and of fragments, with the document */
};

static struct ast_selection_set *set_of(const struct rewriter *r, const struct ast_selection *selection)
{
    const struct ast_fragment *fragment =
        selection->kind == AST_FRAGMENT_SPREAD ? map_get(&r->fragments, NULL, selection->name.text) : NULL;
    return fragment ? fragment->selection_set : selection->selection_set;
}

/* What is taken out of an entity's selection. Zeroed, it is the key, or in a probe all else. */
struct cut {
    const struct program_scan *scan; /* at any depth */
    uint64_t fields;
};

static bool is_cut(const struct rewriter *r, const struct program_shape *shape,
                   const struct program_scan *scan, struct cut cut)
{
    if (cut.fields)
        return scan &&
               field_set_has(cut.fields, (size_t)(scan - r->e->program->scans.items) - shape->fields.first);
    if (cut.scan)
        return scan == cut.scan;
    return (scan && scan->kind == SCAN_KEY) != r->request->changes.is_probe;
}

/* Other positions may share the set as a fragment, so one that changes is copied. NULL if nothing is left. */
static struct ast_selection_set *without(struct rewriter *r, struct ast_selection_set *set,
                                         const struct program_shape *shape, struct cut cut)
{
    struct ast_selection_set *copy = ARENA_NEW(r->arena, struct ast_selection_set);
    bool is_changed = false;
    guard_spend(10 + 10 * (int64_t)set->selections.count);
    VEC_EACH (selection, set->selections) {
        bool is_field = selection->kind == AST_FIELD;
        const struct program_scan *scan =
            is_field ? scanner_find(r->e->program, shape, ast_response_key(selection)) : NULL;
        struct ast_selection_set *inner = set_of(r, selection);
        struct ast_selection_set *left = inner;
        if (inner && !is_field)
            left = without(r, inner, shape, cut);
        else if (inner && cut.scan && scan && scan->kind == SCAN_OBJECT)
            left = without(r, inner, &r->e->program->shapes.items[scan->shape], cut);
        bool is_dropped = (inner && !left) || (is_field && is_cut(r, shape, scan, cut));
        is_changed |= is_dropped || left != inner;
        if (is_dropped)
            continue;
        if (left != inner) {
            selection = memcpy(ARENA_NEW(r->arena, struct ast_selection), selection, sizeof *selection);
            selection->selection_set = left;
        }
        if (left != inner && selection->kind == AST_FRAGMENT_SPREAD)
            *selection = (struct ast_selection){ .kind = AST_INLINE_FRAGMENT, .selection_set = left };
        VEC_PUSH(r->arena, copy->selections, selection);
    }
    return !is_changed ? set : copy->selections.count > 0 ? copy : NULL;
}

/* `type` is empty for a root, and for a list that is all one interface's. */
static struct ast_selection_set *apply_omissions(struct rewriter *r, struct ast_selection_set *set,
                                                 uint32_t list_index, struct str type)
{
    const struct program *program = r->e->program;
    if (r->request->changes.is_probe &&
        !(set = without(r, set, entity_shape(r->e, r->request->lists->entities), (struct cut){ 0 })))
        guard_stop(GUARD_STOPPED);
    const struct reused_fields *reused = reuse_find_fields(r->e, r->request, list_index, type);
    if (reused && !(set = without(r, set, &program->shapes.items[reused->target->shape],
                                  (struct cut){ .fields = reused->fields })))
        guard_stop(GUARD_STOPPED);
    for (const struct omission *each = r->request->changes.omissions; each; each = each->next) {
        guard_spend(1);
        if (!each->target || each->list != list_index ||
            (type.len > 0 && !str_equal(type, program_str(program, each->target->type_name))))
            continue;
        struct ast_selection_set *left =
            without(r, set, &program->shapes.items[each->target->shape], (struct cut){ .scan = each->scan });
        set = left ? left : set;
    }
    return set;
}

static bool has_type(const struct execution *e, const struct entity_list *list, struct str type)
{
    guard_spend(list->count);
    for (uint32_t i = 0; i < list->count; i++)
        if (str_equal(entity_type(e, &list->entities[i]), type))
            return true;
    return false;
}

static bool is_added(const struct rewriter *r, const struct entity_list *list)
{
    return list->index > 0 && list->index >= fetch_of(r->e, r->request)->lists.count;
}

/* A request that is only narrowed keeps the lists and types that it has no entity for, so that the subgraph
 * sees few texts. */
static bool keeps_unasked(const struct rewriter *r)
{
    const struct request_changes *changes = &r->request->changes;
    return !changes->omissions && !changes->is_part && !changes->is_probe;
}

/* An added list shares its selection with another, so that is copied. */
static void rewrite_list(struct rewriter *r, struct ast_selection *field, const struct entity_list *list)
{
    struct ast_selection_set *set = field->selection_set;
    if (set->selections.items[0]->kind == AST_FIELD) {
        field->selection_set = apply_omissions(r, set, list->index, STR(""));
        return;
    }
    field->selection_set = ARENA_NEW(r->arena, struct ast_selection_set);
    VEC_EACH (condition, set->selections) {
        if (condition->kind != AST_INLINE_FRAGMENT ||
            ((is_added(r, list) || !keeps_unasked(r)) && !has_type(r->e, list, condition->name.text)))
            continue;
        struct ast_selection *copy = ARENA_COPY(r->arena, *condition);
        copy->selection_set = apply_omissions(r, copy->selection_set, list->index, copy->name.text);
        VEC_PUSH(r->arena, field->selection_set->selections, copy);
    }
}

/* Gives it a field like that of the list that it was taken from, and a variable. */
static void add_list(struct rewriter *r, struct ast_operation *operation, const struct entity_list *list)
{
    struct ast_selection_set *set = operation->selection_set;
    uint32_t origin = list->index % fetch_of(r->e, r->request)->lists.count;
    if (origin >= set->selections.count || operation->variables.count == 0)
        guard_stop(GUARD_STOPPED);
    struct ast_variable *variable = ARENA_COPY(r->arena, *operation->variables.items[0]);
    variable->name.text = arena_format(r->arena, REPRESENTATIONS_VARIABLE "_%u", list->index);
    VEC_PUSH(r->arena, operation->variables, variable);

    struct ast_selection *field = ARENA_COPY(r->arena, *set->selections.items[origin]);
    struct ast_value *value =
        ARENA_COPY(r->arena, (struct ast_value){ .kind = AST_VARIABLE, .text = variable->name.text });
    field->alias.text = arena_format(r->arena, PROGRAM_LIST_KEY "_%u", list->index);
    field->arguments = (ast_arguments){ 0 };
    VEC_PUSH(r->arena, field->arguments,
             ((struct ast_argument){ { .text = STR("representations") }, value }));
    VEC_PUSH(r->arena, set->selections, field);
}

static void rewrite_lists(struct rewriter *r, struct ast_operation *operation)
{
    for (uint32_t i = 0; i < r->request->list_count; i++)
        if (is_added(r, &r->request->lists[i]))
            add_list(r, operation, &r->request->lists[i]);
    struct ast_selection_set *set = operation->selection_set;
    uint32_t kept = 0;
    VEC_EACH (field, set->selections) {
        guard_spend(4);
        const struct entity_list *list = subgraph_request_list(r->e, r->request, ast_response_key(field));
        if (!field->selection_set || (!list && !keeps_unasked(r)))
            continue;
        if (list)
            rewrite_list(r, field, list);
        set->selections.items[kept++] = field;
    }
    set->selections.count = kept;
}

static void note_value(struct rewriter *r, const struct ast_value *value)
{
    guard_spend(1);
    if (value->kind == AST_VARIABLE)
        map_entry(&r->used, r->arena, NULL, value->text)->value = r;
    VEC_EACH (item, value->items)
        note_value(r, item);
    VEC_EACH (field, value->fields)
        note_value(r, field.value);
}

static void note_directives(struct rewriter *r, const ast_directives *directives)
{
    VEC_EACH (directive, *directives)
        VEC_EACH (argument, directive->arguments)
            note_value(r, argument.value);
}

static void note_uses(struct rewriter *r, const struct ast_selection_set *set)
{
    VEC_EACH (selection, set->selections) {
        guard_spend(4);
        VEC_EACH (argument, selection->arguments)
            note_value(r, argument.value);
        note_directives(r, &selection->directives);
        if (selection->kind == AST_FRAGMENT_SPREAD) {
            struct map_entry *entry = map_entry(&r->used, r->arena, r->document, selection->name.text);
            if (entry->value)
                continue;
            entry->value = r;
        }
        if (set_of(r, selection))
            note_uses(r, set_of(r, selection));
    }
}

/* A server refuses a variable or a fragment that is not used. */
static void drop_unused(struct rewriter *r, struct ast_operation *operation)
{
    note_directives(r, &operation->directives);
    note_uses(r, operation->selection_set);
    uint32_t kept = 0;
    VEC_EACH (variable, operation->variables)
        if (map_get(&r->used, NULL, variable->name.text))
            operation->variables.items[kept++] = variable;
    operation->variables.count = kept;
    kept = 0;
    VEC_EACH (fragment, r->document->fragments)
        if (map_get(&r->used, r->document, fragment->name.text))
            r->document->fragments.items[kept++] = fragment;
    r->document->fragments.count = kept;
}

static struct str rewrite_query(struct rewriter *r, struct str query)
{
    struct diag diag = { 0 };
    r->document =
        parse_document(r->arena, query, (struct parse_limits){ UINT32_MAX, MAX_QUERY_DEPTH }, &diag);
    if (!r->document || r->document->operations.count != 1)
        guard_stop(diag.kind == DIAG_OUT_OF_MEMORY ? GUARD_OUT_OF_MEMORY : GUARD_STOPPED);
    VEC_EACH (fragment, r->document->fragments)
        map_entry(&r->fragments, r->arena, NULL, fragment->name.text)->value = fragment;
    struct ast_operation *operation = r->document->operations.items[0];
    if (fetch_of(r->e, r->request)->root_target == PROGRAM_NONE)
        rewrite_lists(r, operation);
    else
        operation->selection_set = apply_omissions(r, operation->selection_set, 0, STR(""));
    drop_unused(r, operation);
    struct buffer text = buffer_in(r->arena);
    print_document(&text, r->document, PRINT_ON_ONE_LINE);
    return buffer_need(&text);
}

/* Those of the lists that were added. A body ends with its variables. */
static void add_representations(const struct rewriter *r, struct buffer *body)
{
    const struct subgraph_request *request = r->request;
    for (const struct entity_list *list = request->lists; list < request->lists + request->list_count;
         list++) {
        if (!is_added(r, list))
            continue;
        body->len = buffer_need(body).len - strlen("}}");
        buffer_format(body, ",\"" REPRESENTATIONS_VARIABLE "_%u\":", list->index);
        for (uint32_t i = 0; i < list->count; i++) {
            buffer_append_char(body, i == 0 ? '[' : ',');
            buffer_append(body, representation_of(request, &list->entities[i]));
        }
        buffer_append(body, STR("]}}"));
    }
}

/* A body that cannot be rewritten is not sent: as a probe it would have its effects twice. */
static void rewrite(void *context)
{
    struct rewriter *r = context;
    const struct str opening = STR("{\"query\":");
    struct buffer old = buffer_in(r->arena);
    struct buffer decoded = buffer_in(r->arena);
    struct buffer body = buffer_in(r->arena);
    struct str query;
    buffer_append(&old, r->request->body);
    const char *rest = buffer_terminate(&old) && str_starts_with(r->request->body, STR("{\"query\":\""))
                           ? json_scan_text(old.data + opening.len, &decoded, &query)
                           : NULL;
    if (!rest)
        guard_stop(GUARD_STOPPED);
    buffer_append(&body, opening);
    json_write_string(&body, rewrite_query(r, query));
    buffer_append(&body, (struct str){ rest, old.len - (size_t)(rest - old.data) });
    add_representations(r, &body);
    r->request->body = buffer_need(&body);
}

bool subgraph_request_rewrite(struct execution *e, struct subgraph_request *request)
{
    execution_spend(e, request->body.len);
    return execution_run_guarded(e, rewrite,
                                 &(struct rewriter){ .e = e, .arena = e->arena, .request = request });
}
