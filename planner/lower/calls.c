/* The fields that one selection set asks of a subgraph, and the keys that they will come back under.
 *
 * The client's aliases are not passed on, nor is its order, but in a mutation. Fields are sorted, and aliased
 * only where they would clash, so that equal needs give equal text wherever in the response they arise. */
#include "planner/lower/selections.h"

#include <endian.h>
#include <stdlib.h>

#include "planner/arguments.h"

enum { FEW_CALLS = 16 };
/* Past this, the cache does without the keys at an abstract position. */
enum { MAX_KEYED_TYPES = 32 };

static int compare_texts(struct str a, struct str b)
{
    return a.ptr == b.ptr && a.len == b.len ? 0 : str_compare(a, b);
}

static int compare_in_full(const struct call *a, const struct call *b)
{
    const struct selection *x = a->selection;
    const struct selection *y = b->selection;
    struct type_ref x_type = x->route->join->type;
    struct type_ref y_type = y->route->join->type;
    const int orders[] = {
        compare_texts(a->name, b->name),
        compare_texts(a->arguments, b->arguments),
        compare_texts(x->field->directives, y->field->directives),
        compare_texts(x->field->fragment_directives, y->field->fragment_directives),
        compare_numbers(x->child ? x->child->printed->id : 0, y->child ? y->child->printed->id : 0),
        compare_numbers(x_type.named->index, y_type.named->index),
        compare_numbers(x_type.list_depth, y_type.list_depth),
        compare_numbers(x_type.non_null, y_type.non_null),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i] != 0)
            return orders[i];
    return 0;
}

/* Zero if the two print alike and have one type in the subgraph, and so may share a key. */
static inline int compare_calls(const struct call *a, const struct call *b)
{
    return a->prefix != b->prefix ? (a->prefix > b->prefix ? 1 : -1) : compare_in_full(a, b);
}

static int compare_destinations(const struct call *a, const struct call *b)
{
    const struct subquery *x = a->selection->child;
    const struct subquery *y = b->selection->child;
    int order = compare_numbers(a->value, b->value);
    return order ? order : compare_numbers(x ? x->shape : 0, y ? y->shape : 0);
}

static inline int by_destination(const void *left, const void *right)
{
    const struct call *a = *(struct call *const *)left;
    const struct call *b = *(struct call *const *)right;
    int order = compare_calls(a, b);
    order = order ? order : compare_destinations(a, b);
    return order ? order : compare_numbers(a->order, b->order);
}

static inline int by_copy(const void *left, const void *right)
{
    const struct call *a = *(struct call *const *)left;
    const struct call *b = *(struct call *const *)right;
    int order = compare_calls(a, b);
    return order ? order : compare_numbers(a->copy, b->copy);
}

static int by_order(const void *left, const void *right)
{
    return compare_numbers((*(struct call *const *)left)->order, (*(struct call *const *)right)->order);
}

/* Most sets are small, and for those `qsort` takes longer to start than this to end. */
static inline void sort(call_list *calls, int (*compare)(const void *, const void *))
{
    guard_spend(8 * (int64_t)calls->count);
    if (calls->count > FEW_CALLS) {
        qsort(calls->items, calls->count, sizeof(void *), compare);
        return;
    }
    VEC_EACH (call, *calls) {
        uint32_t at = call_index;
        for (; at > 0 && compare(&calls->items[at - 1], &call) > 0; at--)
            calls->items[at] = calls->items[at - 1];
        calls->items[at] = call;
    }
}

/* Its first eight bytes, as a number that sorts as they do. A name is never empty. */
static uint64_t prefix_of(struct str name)
{
    const uint8_t *bytes = (const uint8_t *)name.ptr;
    size_t len = name.len < sizeof(uint64_t) ? name.len : sizeof(uint64_t);
    uint32_t first, last;
    if (len < sizeof first)
        return (uint64_t)bytes[0] << 56 | (uint64_t)bytes[len / 2] << (56 - len / 2 * 8) |
               (uint64_t)bytes[len - 1] << (64 - len * 8);
    memcpy(&first, bytes, sizeof first);
    memcpy(&last, bytes + len - sizeof last, sizeof last);
    return (uint64_t)be32toh(first) << 32 | (uint64_t)be32toh(last) << (64 - len * 8);
}

static struct str arguments_of(struct builder *builder, const struct selection *selection)
{
    const struct join_field *join = selection->route->join;
    if (join->context_arguments.count == 0)
        return selection->field->arguments;
    struct buffer text = buffer_in(builder->arena);
    buffer_append(&text, selection->field->arguments);
    VEC_EACH (argument, join->context_arguments)
        buffer_format(&text, "%s%.*s:$" CONTEXT_VARIABLE "%u_%c", text.len > 0 ? "," : "",
                      STR_ARG(argument.name), selection->first_context + argument_index, INSTANCE_MARK);
    return buffer_need(&text);
}

call_list calls_gather(struct builder *builder, struct selection *const *selections, uint32_t count)
{
    call_list calls = { 0 };
    VEC_RESERVE(builder->arena, calls, count);
    for (uint32_t i = 0; i < count; i++) {
        struct field *field = selections[i]->field;
        if (field->kind != FIELD_PLAIN)
            continue;
        struct str name = field->definition->element.name;
        struct call *call = calls.items[calls.count++] = ARENA_NEW(builder->arena, struct call);
        call->selection = selections[i];
        call->order = i;
        call->name = name;
        call->prefix = prefix_of(name);
        call->arguments = arguments_of(builder, selections[i]);
        call->value = tables_value(builder, field);
        /* Without spare capacity, a push leaves the field alone. */
        call->branches = (branch_list){ (const struct branch **)&field->branch, 1, 1 };
    }
    sort(&calls, by_destination);

    uint32_t kept = 0;
    VEC_EACH (call, calls) {
        struct call *last = kept > 0 ? calls.items[kept - 1] : NULL;
        bool is_same_call = last && compare_calls(last, call) == 0;
        if (!is_same_call || compare_destinations(last, call) != 0) {
            call->copy = is_same_call ? last->copy + 1 : 0;
            last = calls.items[kept++] = call;
        }
        const struct branch *branch = call->selection->field->branch;
        if (last != call)
            VEC_PUSH(builder->arena, last->branches, branch);
        last->type_count += branch->types.count;
    }
    calls.count = kept;
    return calls;
}

static int compare_name(const void *name, const void *item)
{
    return str_compare(*(const struct str *)name, (*(struct call *const *)item)->name);
}

/* "name_1", "name_2" and so on, passing over the names of real fields. */
static struct str next_alias(struct builder *builder, const call_list *calls, struct str name,
                             uint32_t *number)
{
    struct str alias;
    do {
        guard_spend(20);
        alias = builder_numbered(builder, name, ++*number);
    } while (bsearch(&alias, calls->items, calls->count, sizeof(void *), compare_name));
    return alias;
}

void calls_assign_keys(struct builder *builder, const call_list *calls)
{
    const struct call *last = NULL;
    uint32_t number = 0;
    VEC_EACH (call, *calls) {
        if (!last || last->prefix != call->prefix || !str_equal(last->name, call->name)) {
            call->key = call->name;
            number = 0;
        } else if (last->copy == call->copy && compare_calls(last, call) == 0) {
            call->key = last->key;
        } else {
            call->key = next_alias(builder, calls, call->name, &number);
        }
        last = call;
    }
}

void calls_sort_together(call_list *calls)
{
    sort(calls, by_copy);
}

void calls_restore_order(struct builder *builder, call_list *calls, const struct branch *branch)
{
    if (!planner_keeps_order(builder->planner) || calls->count < 2)
        return;
    guard_spend(branch->node->value_count + branch->client_fields.count);
    uint32_t *orders = ARENA_ARRAY(builder->arena, uint32_t, branch->node->value_count);
    VEC_EACH (field, branch->client_fields)
        if (field->value != PROGRAM_NONE)
            orders[field->value] = field->order;
    VEC_EACH (call, *calls)
        call->order = orders[call->value] > 0 ? orders[call->value] : UINT32_MAX - calls->count + call_index;
    sort(calls, by_order);
}

static const struct join_field *plain_join(const struct schema *schema, const struct schema_type *type,
                                           struct str name, uint32_t subgraph)
{
    guard_spend(10);
    const struct schema_field *field = schema_find_field(schema, type, name);
    const struct join_field *join = field ? schema_field_join(field, subgraph) : NULL;
    return join && !join->requires_fields && join->context_arguments.count == 0 ? join : NULL;
}

/* An interface's key is asked of each implementation, so they must agree on its type. */
static const struct join_field *find_join(const struct schema *schema, const struct schema_type *type,
                                          struct str name, uint32_t subgraph)
{
    const struct join_field *join = plain_join(schema, type, name, subgraph);
    const struct join_type *local = join && type_is_abstract(type) ? schema_type_join(type, subgraph) : NULL;
    for (uint32_t i = 0; local && !local->is_interface_object && i < local->possible_types.count; i++) {
        const struct join_field *own = plain_join(schema, local->possible_types.items[i], name, subgraph);
        if (!own || !type_ref_equal(own->type, join->type))
            return NULL;
    }
    return join;
}

static bool add_fields(struct builder *builder, uint32_t subgraph, const struct schema_type *type,
                       const struct ast_selection_set *set, key_fields *fields)
{
    VEC_EACH (selection, set->selections) {
        struct str name = selection->name.text;
        if (selection->kind != AST_FIELD || selection->arguments.count > 0 || selection->alias.text.len > 0)
            return false;
        if (str_equal(name, STR("__typename")))
            continue;
        const struct join_field *join = find_join(builder->planner->schema, type, name, subgraph);
        if (!join)
            return false;
        struct key_field *field = ARENA_NEW(builder->arena, struct key_field);
        *field = (struct key_field){ .name = name, .key = name, .type = join->type };
        VEC_PUSH(builder->arena, *fields, field);
        if (selection->selection_set &&
            !add_fields(builder, subgraph, join->type.named, selection->selection_set, &field->children))
            return false;
    }
    return fields->count > 0;
}

key_fields key_fields_find(struct builder *builder, const struct source *entry, const struct need *key)
{
    const bool *trusted = builder->planner->request->options->unverified_subgraphs;
    key_fields fields = { 0 };
    if ((trusted && trusted[entry->subgraph]) ||
        !add_fields(builder, entry->subgraph, entry->local_type, key->field_set, &fields))
        return (key_fields){ 0 };
    guard_spend((int64_t)fields.count * key->fields.count);
    VEC_EACH (field, fields)
        VEC_EACH (sent, key->fields)
            if (!sent->by_branch && str_equal(sent->name, field->name))
                field->field = sent->field;
    return fields;
}

static bool all_have_key(struct builder *builder, const struct node *node,
                         const struct ast_selection_set *key)
{
    VEC_EACH (source, node->sources) {
        if (!source_is_live(source))
            continue;
        key_fields fields = { 0 };
        if (!add_fields(builder, source->subgraph, node->type, key, &fields))
            return false;
        VEC_EACH (field, fields)
            if (plain_join(builder->planner->schema, node->type, field->name, source->subgraph)->is_external)
                return false;
    }
    return true;
}

key_fields key_fields_of_items(struct builder *builder, const struct source *source)
{
    const struct node *node = source->node;
    key_fields fields = { 0 };
    if (node->subqueries < 2 || type_is_abstract(node->type) ||
        node->edges.items[0]->definition->type.list_depth == 0)
        return fields;
    VEC_EACH (join, node->type->joins)
        VEC_EACH (key, join->keys)
            if (all_have_key(builder, node, key.fields) &&
                add_fields(builder, source->subgraph, node->type, key.fields, &fields))
                return fields;
    return fields;
}

/* One key means one type of value throughout a list, whatever the type condition. */
static bool claim_key(struct builder *builder, struct key_field *field, const call_list *calls,
                      key_fields *known)
{
    guard_spend(1 + known->count);
    VEC_EACH (other, *known)
        if (str_equal(other->key, field->key))
            return str_equal(other->name, field->name) && field->children.count == 0 &&
                   type_ref_equal(other->type, field->type);
    guard_spend(calls->count / 2);
    VEC_EACH (call, *calls)
        if (str_equal(call->key, field->key))
            return false;
    VEC_PUSH(builder->arena, *known, field);
    return true;
}

void key_fields_assign_keys(struct builder *builder, const key_fields *fields, const call_list *calls,
                            key_fields *known)
{
    VEC_EACH (field, *fields)
        for (uint32_t number = 1; !claim_key(builder, field, calls, known); number++)
            field->key = arena_format(builder->arena, "%.*s_key%u", STR_ARG(field->name), number);
}

void key_fields_print(const key_fields *fields, struct buffer *out)
{
    VEC_EACH (field, *fields) {
        if (out->len > 0 && out->data[out->len - 1] != '{')
            buffer_append_char(out, ' ');
        if (field->key.ptr != field->name.ptr) {
            buffer_append(out, field->key);
            buffer_append_char(out, ':');
        }
        buffer_append(out, field->name);
        if (field->children.count == 0)
            continue;
        buffer_append_char(out, '{');
        key_fields_print(&field->children, out);
        buffer_append_char(out, '}');
    }
}

static bool has_cache_tag(const struct planner *planner, const struct source *source)
{
    guard_spend(source_types(source)->count);
    VEC_EACH (type, *source_types(source))
        for (const struct cache_tag *tag = schema_cache_tags(planner->schema, &type->element); tag;
             tag = tag->next)
            if (tag->subgraph == source->subgraph)
                return true;
    return false;
}

/* Any write to a type outdates the lists of that type, so only @cacheTag needs the keys of their items. */
static bool cache_wants_keys(const struct planner *planner, const struct source *source)
{
    const struct plan_options *options = planner->request->options;
    enum operation_kind kind = planner->request->operation->definition->kind;
    if (!options->cached_subgraphs || kind == OPERATION_SUBSCRIPTION ||
        (options->unverified_subgraphs && options->unverified_subgraphs[source->subgraph]))
        return false;
    return kind == OPERATION_MUTATION || (options->cached_subgraphs[source->subgraph] &&
                                          (source->node->edges.items[0]->definition->type.list_depth == 0 ||
                                           has_cache_tag(planner, source)));
}

static bool has_field(const key_fields *fields, const struct key_field *wanted)
{
    VEC_EACH (field, *fields)
        if (str_equal(field->name, wanted->name))
            return true;
    return false;
}

static bool has_plain_call(const call_list *calls, const struct key_field *wanted)
{
    guard_spend(calls->count);
    VEC_EACH (call, *calls) {
        const struct field *field = call->selection->field;
        if (call->is_direct && !call->selection->child && str_equal(call->key, wanted->name) &&
            str_equal(call->name, wanted->name) &&
            call->arguments.len + field->directives.len + field->fragment_directives.len == 0)
            return true;
    }
    return false;
}

/* A mutation is also asked for the keys by which other subgraphs know the type. */
static key_fields missing_key_fields(struct builder *builder, uint32_t subgraph,
                                     const struct schema_type *type, const call_list *calls)
{
    key_fields missing = { 0 };
    VEC_EACH (join, type->joins) {
        bool is_own = join->subgraph == subgraph;
        VEC_EACH (key, join->keys) {
            key_fields fields = { 0 };
            if ((!is_own && !planner_keeps_order(builder->planner)) ||
                !add_fields(builder, subgraph, type, key.fields, &fields))
                continue;
            VEC_EACH (field, fields) {
                const struct join_field *local =
                    plain_join(builder->planner->schema, type, field->name, subgraph);
                if ((is_own || (!local->is_external && !local->label && field->children.count == 0)) &&
                    !has_field(&missing, field) && !has_plain_call(calls, field))
                    VEC_PUSH(builder->arena, missing, field);
            }
        }
    }
    return missing;
}

key_fields key_fields_print_for_cache(struct builder *builder, const struct source *source,
                                      const call_list *calls, struct buffer *out)
{
    key_fields known = { 0 };
    if (!cache_wants_keys(builder->planner, source))
        return known;
    if (!shapes_reads_typename(source)) {
        key_fields fields = missing_key_fields(builder, source->subgraph, source->local_type, calls);
        key_fields_assign_keys(builder, &fields, calls, &known);
        key_fields_print(&fields, out);
        return known;
    }
    const schema_types *types = source_types(source);
    for (uint32_t i = 0; types->count <= MAX_KEYED_TYPES && i < types->count; i++) {
        const struct schema_type *type = types->items[i];
        key_fields fields = type_is_abstract(type) || source_interface_object(source, type)
                                ? (key_fields){ 0 }
                                : missing_key_fields(builder, source->subgraph, type, calls);
        if (fields.count == 0)
            continue;
        key_fields_assign_keys(builder, &fields, calls, &known);
        buffer_format(out, " ...on %.*s{", STR_ARG(type->element.name));
        key_fields_print(&fields, out);
        buffer_append_char(out, '}');
    }
    return known;
}
