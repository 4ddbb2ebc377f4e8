/* Lifts the literals out of a document, so that one operation serves every text that differs only in them.
 *
 * Finding them checks next to nothing, and need not. A skeleton is only known once a text that has it has
 * passed validation, and there each literal was matched with a value of the tree. Another text with that
 * skeleton has the same bytes around its literals, each of which the parser then reads by itself. */
#include "schema/validation/context.h"

#include "base/buffer.h"
#include "schema/language/lexer.h"

/* Stands for a literal in a skeleton. Where a value is due it ends the search, so no text can pose with it.
 */
#define PLACEHOLDER '\x01'

struct search {
    struct literals *literals;
    struct parse_limits limits;
    struct arena *arena;
    const char *end;
    uint32_t variable_count;
};

static char peek(const struct search *search, const char *at)
{
    return (char)(at < search->end ? *at : 0);
}

static const char *skip_comment(const struct search *search, const char *at)
{
    while (at < search->end && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static inline const char *skip_ignored(const struct search *search, const char *at)
{
    while (at < search->end && (*at == '#' || lexer_classes[(uint8_t)*at] == LEXER_BLANK))
        at = *at == '#' ? skip_comment(search, at) : at + 1;
    return at;
}

static inline const char *skip_class(const struct search *search, const char *at, unsigned class)
{
    while (at < search->end && lexer_classes[(uint8_t)*at] & class)
        at++;
    return at;
}

static bool is_at_triple_quote(const struct search *search, const char *at)
{
    return search->end - at >= 3 && memcmp(at, "\"\"\"", 3) == 0;
}

static const char *skip_string(const struct search *search, const char *at)
{
    if (is_at_triple_quote(search, at)) {
        for (at += 3; at < search->end; at += *at == '\\' && is_at_triple_quote(search, at + 1) ? 4 : 1)
            if (is_at_triple_quote(search, at))
                return at + 3;
    }
    while (search->end - at > 1) {
        if (*++at == '"')
            return at + 1;
        at += *at == '\\';
    }
    guard_stop(GUARD_STOPPED);
}

static const char *search_value(struct search *search, const char *start, uint32_t depth);

/* Arguments, the fields of an object or the items of a list, from the opening bracket on. */
static const char *search_within(struct search *search, const char *at, char closing, uint32_t depth)
{
    if (depth > search->limits.max_depth)
        guard_stop(GUARD_STOPPED);
    for (at = skip_ignored(search, at + 1); peek(search, at) != closing; at = skip_ignored(search, at)) {
        if (closing != ']') {
            at = skip_ignored(search, skip_class(search, at, LEXER_NAME));
            if (peek(search, at) != ':')
                guard_stop(GUARD_STOPPED);
            at = skip_ignored(search, at + 1);
        }
        at = search_value(search, at, depth);
    }
    return at + 1;
}

/* A list or an object is one literal, unless it holds a variable. */
static const char *search_value(struct search *search, const char *start, uint32_t depth)
{
    struct literals *literals = search->literals;
    char first = peek(search, start);
    const char *end;
    guard_spend(1);
    if (first == '$') {
        search->variable_count++;
        return skip_class(search, skip_ignored(search, start + 1), LEXER_NAME);
    }
    if (first == '[' || first == '{') {
        uint32_t variable_count = search->variable_count, count = literals->spans.count;
        end = search_within(search, start, first == '[' ? ']' : '}', depth + 1);
        if (search->variable_count > variable_count)
            return end;
        literals->spans.count = count;
    } else {
        end = first == '"' ? skip_string(search, start)
                           : skip_class(search, start, LEXER_NAME | LEXER_NUMBER_SIGN);
    }
    if (end == start)
        guard_stop(GUARD_STOPPED);
    VEC_PUSH(search->arena, literals->spans,
             (struct literal_span){ (uint32_t)(start - literals->text.ptr), (uint32_t)(end - start) });
    return end;
}

/* Outside parentheses, only the start of a comment or a description matters. */
static void search_document(void *context)
{
    struct search *search = context;
    static const char stops[] = { '(', '#', '"' };
    const char *next[COUNT_OF(stops)] = { 0 };
    for (const char *at = search->literals->text.ptr;;) {
        const char *nearest = search->end;
        for (size_t i = 0; i < COUNT_OF(stops); i++) {
            if (!next[i] || next[i] < at)
                next[i] = memchr(at, stops[i], (size_t)(search->end - at));
            next[i] = next[i] ? next[i] : search->end;
            nearest = next[i] < nearest ? next[i] : nearest;
        }
        if (nearest == search->end)
            return;
        if (*nearest != '(') {
            at = *nearest == '#' ? skip_comment(search, nearest) : skip_string(search, nearest);
            continue;
        }
        /* The definitions of variables start with a dollar or a description, and keep their defaults. */
        at = skip_ignored(search, nearest + 1);
        if (peek(search, at) != '$' && peek(search, at) != '"')
            at = search_within(search, nearest, ')', 0);
    }
}

bool literals_find(struct literals *literals, struct str text, const struct operation_options *options,
                   struct buffer *skeleton)
{
    *literals = (struct literals){ .text = text };
    if (text.len == 0 || text.len > INT32_MAX)
        return false;
    struct search search = { literals, options->parse, skeleton->arena, .end = text.ptr + text.len };
    if (guard_run(options->parse.max_tokens, search_document, &search) != GUARD_DONE ||
        literals->spans.count == 0 || !buffer_reserve(skeleton, text.len))
        return false;
    size_t done = 0;
    VEC_EACH (span, literals->spans) {
        buffer_append(skeleton, (struct str){ text.ptr + done, span.offset - done });
        buffer_append_char(skeleton, PLACEHOLDER);
        done = span.offset + span.len;
    }
    buffer_append(skeleton, (struct str){ text.ptr + done, text.len - done });
    return !skeleton->failed;
}

/* Literals for the same argument of fields with the same name are alike. Only those can decide whether fields
 * conflict, or are fetched as one. */
void note_literal(struct validation *validation, struct ast_value *value,
                  const struct value_position *position)
{
    const struct literals *literals = validation->options->literals;
    uint32_t index = 0;
    for (uint32_t count = literals->spans.count; count > 1; count -= count / 2)
        index += literals->spans.items[index + count / 2].offset <= value->offset ? count / 2 : 0;
    if (literals->spans.items[index].offset != value->offset)
        return;

    struct literal_slot *slot = &validation->slots[index];
    *slot = (struct literal_slot){ .node = value, .first_alike = index };
    value->literal = index + 1;
    if (!position->decides_shape && !validation->keeps_literals) {
        slot->type = position->type;
        slot->type.non_null |= position->one_of != NULL;
    }
    if (literals->spans.count == 1)
        return;
    struct map *map = &validation->literals_by_argument;
    const void *key = map_entry(map, validation->scratch, NULL, validation->holder_name);
    struct map_entry *entry = map_entry(map, validation->scratch, key, validation->argument_name);
    struct literal_slot *first = entry->value ? entry->value : (entry->value = slot);
    slot->first_alike = first->first_alike;
    slot->has_alike = first->has_alike = first != slot;
}

struct str literals_text(const struct literals *literals, uint32_t index)
{
    struct literal_span span = literals->spans.items[index];
    return (struct str){ literals->text.ptr + span.offset, span.len };
}

struct binding {
    struct literals *literals;
    const struct operation *operation;
    struct validation validation;
    struct parse_limits limits; /* what the rest of the document leaves */
    struct map firsts;          /* by the first alike slot, and text */
    bool *is_changed; /* by the first alike slot: JSON could change one of them, so all stay, in one piece */
    struct buffer distinctions;
};

/* Empty if it stays in the operation. A null does, since an implementation's argument may refuse what its
 * interface's takes. So does any number for a custom scalar, as planner/arguments.h says. */
static struct str literal_json(struct binding *binding, struct str text, const struct literal_slot *slot)
{
    struct type_ref type = slot->type;
    struct validation *validation = &binding->validation;
    /* Also one that stays, since the limits count them all together. */
    struct ast_value *value = parse_constant(validation->scratch, text, &binding->limits);
    if (!value)
        guard_stop(GUARD_STOPPED);
    if (!type.named)
        return STR("");
    walk_value((struct walk){ .validation = validation }, value, &(struct value_position){ .type = type });
    if (validation->error_count > 0)
        guard_stop(GUARD_STOPPED);

    const struct variable_values none = { 0 };
    bool is_custom = type.named->kind == TYPE_SCALAR && type.named->scalar == SCALAR_CUSTOM;
    binding->is_changed[slot->first_alike] |= literal_is_changed_by_json(NULL, none, value, type);
    if (value->kind == AST_NULL || (is_custom && (value->kind == AST_INT || value->kind == AST_FLOAT)))
        return STR("");
    struct buffer json = buffer_in(validation->scratch);
    coerce_literal(NULL, none, value, type, &json);
    return buffer_need(&json);
}

/* The first literal that is alike, and is spelled the same. It may be the one itself. */
static uint32_t find_equal(struct binding *binding, uint32_t index, struct str text)
{
    const struct literal_slot *slots = binding->operation->slots;
    if (!slots[index].has_alike)
        return index;
    struct map_entry *entry =
        map_entry(&binding->firsts, binding->validation.scratch, &slots[slots[index].first_alike], text);
    if (!entry->value)
        entry->value = (void *)&slots[index];
    return (uint32_t)((const struct literal_slot *)entry->value - slots);
}

static void bind(void *context)
{
    struct binding *binding = context;
    struct literals *literals = binding->literals;
    const struct literal_slot *slots = binding->operation->slots;
    literals->json = ARENA_ARRAY(binding->validation.scratch, struct str, literals->spans.count);
    literals->sources = ARENA_ARRAY(binding->validation.scratch, uint32_t, literals->spans.count);
    binding->is_changed = ARENA_ARRAY(binding->validation.scratch, bool, literals->spans.count);
    for (uint32_t i = 0; i < literals->spans.count; i++)
        literals->json[i] = literal_json(binding, literals_text(literals, i), &slots[i]);
    for (uint32_t i = 0; i < literals->spans.count; i++) {
        struct str text = literals_text(literals, i);
        if (binding->is_changed[slots[i].first_alike])
            literals->json[i].len = 0;
        bool stays = literals->json[i].len == 0;
        uint32_t equal = find_equal(binding, i, text);
        bool shares = slots[equal].type.named == slots[i].type.named &&
                      slots[equal].type.list_depth == slots[i].type.list_depth;
        literals->sources[i] = stays ? LITERAL_STAYS : shares ? equal : i;
        if (!stays && equal == i)
            continue;
        const uint32_t head[] = { i, equal, stays ? (uint32_t)text.len : 0 };
        buffer_append(&binding->distinctions, (struct str){ (const char *)head, sizeof head });
        buffer_append(&binding->distinctions, stays ? text : STR(""));
    }
    literals->distinctions = buffer_need(&binding->distinctions);
}

bool literals_bind(struct literals *literals, const struct operation *operation,
                   const struct operation_options *options, struct arena *arena)
{
    if (operation->slot_count != literals->spans.count || operation->needs_equal_literals)
        return false;
    struct binding binding = {
        literals,
        operation,
        { operation->schema, .options = options, .errors = &(struct request_errors){ .arena = arena },
          .scratch = arena },
        { options->parse.max_tokens - operation->extent.max_tokens,
          options->parse.max_depth - operation->extent.max_depth },
        .distinctions = buffer_in(arena),
    };
    return guard_run(options->max_steps, bind, &binding) == GUARD_DONE;
}

void literals_write_names(const struct literals *literals, const struct operation *summary,
                          struct buffer *out)
{
    for (uint32_t i = 0; i < summary->slot_count; i++) {
        const struct literal_slot *slot = &summary->slots[i];
        if (slot->source == LITERAL_STAYS || slot->type.named->kind == TYPE_SCALAR)
            continue;
        struct str text = literals_text(literals, i);
        const struct search search = { .end = text.ptr + text.len };
        for (const char *at = text.ptr, *end; at < search.end; at = skip_ignored(&search, end)) {
            end = *at == '"' ? skip_string(&search, at)
                             : skip_class(&search, at, LEXER_NAME | LEXER_NUMBER_SIGN);
            end += end == at;
            if (*at >= ':')
                buffer_append(out, (struct str){ at, (size_t)(end - at) });
            buffer_append_char(out, ' ');
        }
        buffer_append_char(out, PLACEHOLDER);
    }
}

uint32_t literals_place(const struct literals *literals, const struct operation *summary, uint32_t offset)
{
    uint32_t place = offset;
    for (uint32_t i = 0; i < summary->slot_count && summary->slots[i].span.offset < offset; i++)
        place += literals->spans.items[i].len - summary->slots[i].span.len;
    return place;
}

struct copying {
    struct operation *to;
    const struct operation *from;
    const struct literals *literals;
};

static struct str text_in(const struct operation *summary, const struct operation *whole, struct str text)
{
    return text.ptr ? (struct str){ summary->source.ptr + (text.ptr - whole->source.ptr), text.len } : text;
}

static void summarize(void *context)
{
    const struct copying *job = context;
    const struct operation *whole = job->from;
    struct operation *summary = job->to;
    struct arena *arena = &summary->arena;
    summary->source = arena_copy(arena, whole->source);
    struct ast_operation *heading = ARENA_NEW(arena, struct ast_operation);
    heading->kind = whole->definition->kind;
    heading->name.text = text_in(summary, whole, whole->definition->name.text);
    summary->definition = heading;
    access_rules_merge(arena, &summary->access_rules, &whole->access_rules);
    VEC_EACH (variable, whole->variables) {
        struct operation_variable copy = *variable;
        copy.name = text_in(summary, whole, copy.name);
        if (copy.default_value) {
            copy.default_value = ast_copy_value(arena, copy.default_value);
            copy.default_json = arena_copy(arena, copy.default_json);
        }
        operation_add_variable(summary, copy);
    }
    if (!job->literals)
        return;
    summary->distinctions = arena_copy(arena, job->literals->distinctions);
    summary->slot_count = whole->slot_count;
    summary->slots = ARENA_ARRAY(arena, struct literal_slot, whole->slot_count);
    for (uint32_t i = 0; i < whole->slot_count; i++) {
        summary->slots[i] = whole->slots[i];
        summary->slots[i].node = NULL;
        summary->slots[i].span = job->literals->spans.items[i];
        summary->slots[i].source = job->literals->sources[i];
    }
}

struct operation *operation_summarize(const struct operation *whole, const struct literals *literals)
{
    struct arena arena = { 0 };
    struct operation *summary = arena_start_small(&arena, sizeof *summary);
    if (!summary)
        return NULL;
    *summary = (struct operation){ arena,
                                   whole->schema,
                                   .may_defer = whole->may_defer,
                                   .measures = whole->measures,
                                   .allows_hints = whole->allows_hints,
                                   .extent = whole->extent };
    if (guard_run(GUARD_UNLIMITED, summarize, &(struct copying){ summary, whole, literals }) == GUARD_DONE)
        return summary;
    operation_free(summary);
    return NULL;
}

static void lift(void *context)
{
    const struct copying *job = context;
    struct operation *whole = job->to;
    const struct operation *summary = job->from;
    /* A variable that has taken its default is known by the address of that. */
    VEC_EACH (variable, summary->variables)
        whole->variables.items[variable_index] = variable;
    for (uint32_t i = 0; i < summary->slot_count; i++) {
        struct str name = arena_copy(&whole->arena, buffer_decimal((char[BUFFER_DECIMAL_BYTES]){ 0 }, i));
        operation_add_variable(whole, (struct operation_variable){ name, .type = summary->slots[i].type,
                                                                   .default_json = job->literals->json[i] });
    }
    for (uint32_t i = 0; i < summary->slot_count; i++) {
        uint32_t source = summary->slots[i].source;
        if (source != LITERAL_STAYS)
            *whole->slots[i].node =
                (struct ast_value){ AST_VARIABLE, whole->slots[i].node->offset,
                                    .text = whole->variables.items[summary->variables.count + source]->name };
    }
}

bool operation_lift(struct operation *whole, const struct operation *summary, const struct literals *literals)
{
    return guard_run(GUARD_UNLIMITED, lift, &(struct copying){ whole, summary, literals }) == GUARD_DONE;
}
