#include "planner/lower/selections.h"

#include "planner/arguments.h"

/* Below this, a fragment's definition is no shorter to parse than the repeats. */
enum { MIN_FIELDS_IN_FRAGMENT = 5 };

/* A field is asked of the interface itself if every implementation there is asked for it, and it means the
 * same on the interface. */
static bool can_call_interface(const struct builder *builder, const struct source *source,
                               const struct call *call)
{
    if (source->kind != SOURCE_PARENT || source->local_type->kind != TYPE_INTERFACE)
        return false;
    /* It would run before the fields under type conditions. */
    if (planner_keeps_order(builder->planner) && source->node->branches.count > 1)
        return false;
    const struct join_type *local = schema_type_join(source->local_type, source->subgraph);
    if (!local || call->type_count != local->possible_types.count)
        return false;
    const struct schema_field *field =
        schema_find_field(builder->planner->schema, source->local_type, call->name);
    const struct join_field *join = field ? schema_field_join(field, source->subgraph) : NULL;
    return join && type_ref_equal(join->type, call->selection->route->join->type) &&
           arguments_fit(call->arguments, field);
}

/* Some servers ignore a fragment on an abstract type, and a subgraph may call its root types by other names.
 */
static bool deserves_fragment(const struct schema *schema, const struct schema_type *type,
                              const call_list *calls)
{
    for (int kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (type == schema->roots[kind])
            return false;
    VEC_EACH (call, *calls)
        if (call->selection->child)
            return true;
    return calls->count >= MIN_FIELDS_IN_FRAGMENT;
}

/* `entry` is that of the set's text, in the scope of its type. */
static struct printed_set *printed_set_at(struct builder *builder, struct map_entry *entry, bool is_object,
                                          const call_list *calls)
{
    if (!entry->value) {
        struct printed_set *set = entry->value = ARENA_NEW(builder->arena, struct printed_set);
        set->id = ++builder->selection_count;
        set->type = entry->scope;
        set->text = entry->key;
        set->deserves_fragment = is_object && deserves_fragment(builder->planner->schema, set->type, calls);
    }
    return entry->value;
}

static void append_reference(struct buffer *out, const struct printed_set *set)
{
    buffer_append_char(out, SELECTION_MARK);
    intern_append_address(out, set);
    /* The address may end in a byte that reads as a brace. */
    buffer_append_char(out, SELECTION_MARK);
}

static void print_call(const struct call *call, struct buffer *out)
{
    const struct field *field = call->selection->field;
    size_t length = call->key.len + call->name.len + call->arguments.len + field->directives.len +
                    field->fragment_directives.len;
    guard_spend(4 + (int64_t)length / 16);
    if (!buffer_reserve(out, length + sizeof " ...{:()}"))
        return;
    char *at = out->data + out->len;
    if (out->len > 0 && at[-1] != '{')
        *at++ = ' ';
    if (field->fragment_directives.len > 0)
        at = str_copy(str_copy(str_copy(at, STR("...")), field->fragment_directives), STR("{"));
    if (call->key.ptr != call->name.ptr && !str_equal(call->key, call->name))
        at = str_copy(str_copy(at, call->key), STR(":"));
    at = str_copy(at, call->name);
    if (call->arguments.len > 0)
        at = str_copy(str_copy(str_copy(at, STR("(")), call->arguments), STR(")"));
    out->len = (size_t)(at - out->data);
    buffer_append(out, field->directives);
    if (call->selection->child)
        append_reference(out, call->selection->child->printed);
    if (field->fragment_directives.len > 0)
        buffer_append_char(out, '}');
}

uint32_t selections_case(const struct source *source, const struct branch *branch)
{
    const struct schema_type *interface_object = source_interface_object(source, branch->type);
    if (interface_object)
        VEC_EACH (first, source->node->branches)
            if (source_interface_object(source, first->type) == interface_object)
                return first->index;
    return branch->index;
}

static call_list *calls_by_case(struct builder *builder, const struct source *source, const call_list *calls)
{
    guard_spend(source->node->branches.count);
    call_list *cases = ARENA_ARRAY(builder->arena, call_list, source->node->branches.count);
    VEC_EACH (call, *calls) {
        if (call->is_direct)
            continue;
        VEC_EACH (branch, call->branches) {
            call_list *own = &cases[selections_case(source, branch)];
            if (own->count == 0 || own->items[own->count - 1] != call)
                VEC_PUSH(builder->arena, *own, call);
        }
    }
    return cases;
}

/* Only object types serve as conditions. Each case is a set of its own, so that it can become a
 * fragment where the abstract set around it cannot. */
static void print_cases(struct builder *builder, const struct source *source, const call_list *calls,
                        struct buffer *out)
{
    const struct node *node = source->node;
    call_list *by_branch = calls_by_case(builder, source, calls);
    VEC_EACH (branch, node->branches) {
        call_list *own = &by_branch[branch->index];
        if (own->count == 0)
            continue;
        calls_restore_order(builder, own, branch);
        struct buffer text = buffer_in(builder->arena);
        buffer_append_char(&text, '{');
        VEC_EACH (call, *own)
            print_call(call, &text);
        buffer_append_char(&text, '}');
        const struct schema_type *interface_object = source_interface_object(source, branch->type);
        VEC_EACH (member, branch->types) {
            const struct schema_type *type = interface_object ? interface_object : member;
            guard_spend(10 + (int64_t)text.len / 8);
            struct map_entry *entry =
                map_entry(&builder->planner->interned, builder->arena, type, buffer_need(&text));
            buffer_append(out, STR(" ...on "));
            buffer_append(out, type->element.name);
            append_reference(out, printed_set_at(builder, entry, true, own));
        }
    }
}

void selections_print(struct builder *builder, const struct source *source, const call_list *calls,
                      struct buffer *out)
{
    bool is_abstract = shapes_reads_typename(source);
    if (is_abstract || calls->count == 0)
        buffer_append(out, STR("__typename"));
    VEC_EACH (call, *calls)
        if (call->is_direct)
            print_call(call, out);
    if (is_abstract)
        print_cases(builder, source, calls, out);
}

static void print_nested(struct builder *builder, struct subquery *subquery)
{
    const struct source *source = subquery->source;
    call_list calls =
        selections_gather(builder, source, subquery->selections.items, subquery->selections.count);
    calls_assign_keys(builder, &calls);
    key_fields key = key_fields_of_items(builder, source);
    key_fields_assign_keys(builder, &key, &calls, &(key_fields){ 0 });
    if (calls.count > 0)
        calls_restore_order(builder, &calls, calls.items[0]->branches.items[0]);
    struct buffer for_cache = buffer_in(builder->arena);
    key_fields cache_key =
        key.count > 0 ? key : key_fields_print_for_cache(builder, source, &calls, &for_cache);
    subquery->shape = shapes_add(builder, source, &calls, &cache_key);
    if (key.count > 0)
        builder->shapes.items[subquery->shape].origin_cell = tables_origin_cell(builder, source->node);

    struct buffer *text = intern_begin(builder->planner);
    buffer_append_char(text, '{');
    selections_print(builder, source, &calls, text);
    key_fields_print(&key, text);
    if (buffer_need(&for_cache).len > 0)
        buffer_format(text, " %.*s", STR_ARG(str_trim(buffer_str(&for_cache))));
    buffer_append_char(text, '}');
    struct map_entry *entry = intern_finish(builder->planner, source->local_type);
    subquery->printed = printed_set_at(builder, entry, !shapes_reads_typename(source), &calls);
}

call_list selections_gather(struct builder *builder, const struct source *source,
                            struct selection *const *selections, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (selections[i]->child && !selections[i]->child->printed)
            print_nested(builder, selections[i]->child);
    call_list calls = calls_gather(builder, selections, count);
    bool is_abstract = shapes_reads_typename(source);
    VEC_EACH (call, calls)
        call->is_direct = !is_abstract || can_call_interface(builder, source, call);
    return calls;
}

/* Moves `text` past its next nested set, which it returns, and sets `before` to the text up to there.
 */
static struct printed_set *next_set(struct str *text, struct str *before)
{
    size_t length = text->len;
    *before = str_cut(text, SELECTION_MARK);
    if (before->len == length)
        return NULL;
    struct printed_set *set;
    memcpy(&set, text->ptr, sizeof(void *));
    *text = (struct str){ text->ptr + sizeof(void *) + 1, text->len - sizeof(void *) - 1 };
    return set;
}

static void count_uses(struct str text, uint32_t mark)
{
    struct str before;
    for (struct printed_set *set; (set = next_set(&text, &before));) {
        guard_spend(2);
        if (set->mark != mark) {
            set->mark = mark;
            set->uses = set->fragment = 0;
        }
        if (set->uses++ == 0 || !set->deserves_fragment)
            count_uses(set->text, mark);
    }
}

typedef VEC(struct printed_set *) fragment_list;

static void write_out(struct builder *builder, struct str text, fragment_list *fragments, struct buffer *out)
{
    guard_spend(2 + (int64_t)text.len / 8);
    for (;;) {
        struct str before;
        struct printed_set *set = next_set(&text, &before);
        buffer_append(out, before);
        if (!set)
            return;
        if (set->uses == 1 || !set->deserves_fragment) {
            write_out(builder, set->text, fragments, out);
            continue;
        }
        if (set->fragment == 0) {
            VEC_PUSH(builder->arena, *fragments, set);
            set->fragment = fragments->count;
        }
        buffer_append(out, STR("{...f"));
        buffer_append_decimal(out, set->fragment);
        buffer_append_char(out, '}');
    }
}

void selections_expand(struct builder *builder, struct str text, struct buffer *out)
{
    fragment_list fragments = { 0 };
    count_uses(text, ++builder->planner->mark);
    write_out(builder, text, &fragments, out);
    VEC_EACH (fragment, fragments) {
        buffer_append(out, STR(" fragment f"));
        buffer_append_decimal(out, fragment->fragment);
        buffer_append(out, STR(" on "));
        buffer_append(out, fragment->type->element.name);
        write_out(builder, fragment->text, &fragments, out);
    }
}
