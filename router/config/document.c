/* Reads YAML into a tree, with anchors and merge keys resolved, and expands the references to variables and
 * files in a value. */
#include <stdlib.h>
#include <yaml.h>

#include "base/buffer.h"
#include "base/utf8.h"
#include "router/config/input_store.h"
#include "router/config/setting.h"

enum { MAX_DEPTH = 64, MAX_WEIGHT = 200 * 1000, MAX_NESTING = 8, MAX_FILE_BYTES = 4 * 1024 * 1024 };

struct document {
    struct config_reader *reader;
    struct str source;
    yaml_parser_t parser;
    yaml_event_t event;
    size_t character, offset; /* the last place located */
    struct map anchors;
    struct map keys; /* scoped by their mapping */
    const struct config_node *root;
};

/* libyaml counts characters. */
static size_t locate(struct document *document, yaml_mark_t mark)
{
    struct str source = document->source;
    if (mark.index < document->character || document->character == 0) {
        document->character = 0;
        document->offset = source.len - utf8_skip_mark(source).len;
    }
    for (; document->character < mark.index && document->offset < source.len; document->character++) {
        do
            document->offset++;
        while (document->offset < source.len && utf8_is_continuation(source.ptr[document->offset]));
    }
    return document->offset;
}

static _Noreturn void fail_on_syntax(struct document *document)
{
    const yaml_parser_t *parser = &document->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (parser->error == YAML_READER_ERROR)
        config_fail(document->reader, parser->problem_offset, "The file is not UTF-8 text: %s.",
                    parser->problem);

    size_t offset = locate(document, parser->problem_mark);
    if (offset < document->source.len && document->source.ptr[offset] == '\t')
        config_fail(document->reader, offset, "Invalid YAML: a tab cannot indent. Use spaces.");
    if (!parser->context)
        config_fail(document->reader, offset, "Invalid YAML: %s.", parser->problem);
    config_fail(document->reader, offset, "Invalid YAML: %s (%s that starts on line %zu).", parser->problem,
                parser->context, parser->context_mark.line + 1);
}

static yaml_event_type_t advance(struct document *document)
{
    yaml_event_delete(&document->event);
    if (!yaml_parser_parse(&document->parser, &document->event))
        fail_on_syntax(document);
    return document->event.type;
}

static struct str copy_name(struct document *document, const yaml_char_t *name)
{
    return name ? arena_copy(document->reader->scratch, str_from((const char *)name)) : (struct str){ 0 };
}

static void read_scalar(struct document *document, struct config_node *node)
{
    const yaml_event_t *event = &document->event;
    struct str text = { (const char *)event->data.scalar.value, event->data.scalar.length };
    if (memchr(text.ptr, '\0', text.len))
        config_fail(document->reader, node->offset, "A value cannot hold a NUL character.");
    bool is_null = event->data.scalar.plain_implicit &&
                   (text.len == 0 || str_equal(text, STR("~")) || str_equal_ignoring_case(text, STR("null")));
    node->kind = is_null ? NODE_NULL : NODE_SCALAR;
    node->text = arena_copy(document->reader->scratch, text);
}

static const struct config_node *read_node(struct document *document, unsigned depth);

static void add_weight(struct document *document, struct config_node *node, const struct config_node *child)
{
    node->weight += child->weight;
    if (node->weight > MAX_WEIGHT)
        config_fail(document->reader, node->offset,
                    "With its aliases written out, this holds more than %d values.", MAX_WEIGHT);
}

/* An alias leaves its node the place where that is written. */
static void add_entry(struct document *document, struct config_node *node, struct config_entry entry)
{
    struct config_node *child = (struct config_node *)entry.value;
    if (child->offset >= entry.offset) {
        child->parent = node;
        child->index = node->entries.count;
    }
    VEC_PUSH(document->reader->scratch, node->entries, entry);
}

static void read_list(struct document *document, struct config_node *list, unsigned depth)
{
    list->kind = NODE_LIST;
    while (advance(document) != YAML_SEQUENCE_END_EVENT) {
        size_t offset = locate(document, document->event.start_mark);
        const struct config_node *item = read_node(document, depth + 1);
        add_weight(document, list, item);
        add_entry(document, list, (struct config_entry){ .offset = offset, .value = item });
    }
}

/* Keys that the mapping already has stay as they are. */
static void merge_map(struct document *document, struct config_node *map, const struct config_node *source)
{
    if (source->kind != NODE_MAP)
        config_fail(document->reader, source->offset, "\"<<\" takes a mapping, or a list of mappings.");
    VEC_EACH (entry, source->entries)
        if (map_add(&document->keys, document->reader->scratch, map, entry.key))
            VEC_PUSH(document->reader->scratch, map->entries, entry);
}

/* False for a duplicate, which is left out, so that reading a key and looking it up find the same value. */
static bool claim_key(struct document *document, const struct config_node *map, struct config_entry entry)
{
    struct arena *scratch = document->reader->scratch;
    struct map_entry *seen = map_entry(&document->keys, scratch, map, entry.key);
    const size_t *first_offset = seen->value;
    if (first_offset) {
        config_note_fault(document->reader, entry.offset, "Duplicate key %s; the first is on line %u.",
                          config_quote(scratch, entry.key),
                          diag_locate(document->source, *first_offset).line);
        return false;
    }
    size_t *offset = ARENA_NEW(scratch, size_t);
    *offset = entry.offset;
    seen->value = offset;
    return true;
}

static void read_map(struct document *document, struct config_node *map, unsigned depth)
{
    map->kind = NODE_MAP;
    const struct config_node *merged = NULL;
    while (advance(document) != YAML_MAPPING_END_EVENT) {
        struct config_entry entry = { .offset = locate(document, document->event.start_mark) };
        const struct config_node *key = read_node(document, depth + 1);
        if (key->kind == NODE_LIST || key->kind == NODE_MAP)
            config_fail(document->reader, entry.offset,
                        "A key must be a name. Put a value that starts with \"{\" or \"[\" in quotes.");
        entry.key = key->text;
        bool is_first = claim_key(document, map, entry);
        advance(document);
        entry.value = read_node(document, depth + 1);
        add_weight(document, map, entry.value);
        if (str_equal(entry.key, STR("<<")))
            merged = entry.value;
        else if (is_first)
            add_entry(document, map, entry);
    }
    if (merged && merged->kind == NODE_LIST) {
        VEC_EACH (item, merged->entries)
            merge_map(document, map, item.value);
    } else if (merged) {
        merge_map(document, map, merged);
    }
}

static const struct config_node *read_alias(struct document *document, size_t offset)
{
    struct str name = copy_name(document, document->event.data.alias.anchor);
    const struct config_node *node = map_get(&document->anchors, NULL, name);
    if (!node)
        config_fail(document->reader, offset, "No anchor named %s is complete before this alias.",
                    config_quote(document->reader->scratch, name));
    return node;
}

/* Starts at the node's first event, and ends at its last. */
static const struct config_node *read_node(struct document *document, unsigned depth)
{
    const yaml_event_t *event = &document->event;
    size_t offset = locate(document, event->start_mark);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(document, offset);
    if (depth > MAX_DEPTH)
        config_fail(document->reader, offset, "The config is nested deeper than %d levels.", MAX_DEPTH);

    struct config_node *node = ARENA_NEW(document->reader->scratch, struct config_node);
    *node = (struct config_node){ .offset = offset, .weight = 1 };
    /* The events that start a list or a mapping begin with the same two members. */
    struct str anchor = copy_name(document, event->data.scalar.anchor);
    struct str tag = copy_name(document, event->data.scalar.tag);
    if (tag.len > 1 && !str_starts_with(tag, STR("tag:yaml.org,2002:")))
        config_fail(document->reader, offset, "The YAML tag %s is not supported.",
                    config_quote(document->reader->scratch, tag));
    if (event->type == YAML_SCALAR_EVENT)
        read_scalar(document, node);
    else if (event->type == YAML_SEQUENCE_START_EVENT)
        read_list(document, node, depth);
    else
        read_map(document, node, depth);
    if (anchor.ptr)
        map_entry(&document->anchors, document->reader->scratch, NULL, anchor)->value = node;
    return node;
}

/* Empty documents are skipped, since templates leave stray "---" lines. */
static void read_stream(void *context)
{
    struct document *document = context;
    advance(document);
    while (advance(document) == YAML_DOCUMENT_START_EVENT) {
        advance(document);
        const struct config_node *node = read_node(document, 0);
        advance(document);
        if (node->kind == NODE_NULL)
            continue;
        if (document->root->kind != NODE_NULL)
            config_fail(
                document->reader, node->offset,
                "A second YAML document starts here, but the config must be one. Remove the \"---\".");
        document->root = node;
    }
}

const struct config_node *config_parse_document(struct config_reader *reader, struct str yaml)
{
    static const struct config_node nothing = { .kind = NODE_NULL };
    struct document document = { .reader = reader, .source = yaml, .root = &nothing };
    if (str_starts_with(yaml, STR("\xff\xfe")) || str_starts_with(yaml, STR("\xfe\xff")))
        config_fail(reader, 0, "The file is not UTF-8 text.");
    if (!yaml_parser_initialize(&document.parser))
        guard_stop(GUARD_OUT_OF_MEMORY);
    yaml_parser_set_input_string(&document.parser, (const unsigned char *)str_bytes(yaml), yaml.len);

    /* A guard of its own, so that libyaml's memory is freed however this ends. */
    enum guard_result result = guard_run(guard_steps_left, read_stream, &document);
    yaml_event_delete(&document.event);
    yaml_parser_delete(&document.parser);
    if (result != GUARD_DONE)
        guard_stop(result);
    return document.root;
}

struct expansion {
    struct config_reader *reader;
    size_t offset;
    struct buffer out;
};

static void emit(struct expansion *expansion, struct str text)
{
    guard_spend((int64_t)text.len);
    buffer_append(&expansion->out, text);
}

static bool mode_is_allowed(struct str mode)
{
    const char *allowed = getenv("APOLLO_ROUTER_CONFIG_SUPPORTED_MODES");
    if (!allowed)
        return true;
    for (struct str rest = str_from(allowed); rest.len > 0;)
        if (str_equal(str_trim(str_cut(&rest, ',')), mode))
            return true;
    return false;
}

/* False if the default is to stand in. */
static bool emit_variable(struct expansion *expansion, struct str name, bool has_default)
{
    struct arena *scratch = expansion->reader->scratch;
    const char *prefix = getenv("APOLLO_ROUTER_CONFIG_ENV_PREFIX");
    name = prefix && *prefix ? arena_format(scratch, "%s_%.*s", prefix, STR_ARG(name))
                             : arena_copy(scratch, name);
    const char *value = getenv(name.ptr);
    if (has_default && (!value || !*value))
        return false;
    if (!value)
        config_fail(
            expansion->reader, expansion->offset,
            "The environment variable %s is not set. Set it, or give a default: ${env.NAME:-default}.",
            config_quote(scratch, name));
    emit(expansion, str_from(value));
    return true;
}

/* A secret saved by an editor or by `echo` ends in a line break that is no part of it. */
static struct str without_lone_line_end(struct str text)
{
    struct str rest = text;
    struct str line = str_cut(&rest, '\n');
    if (rest.len > 0)
        return text;
    line.len -= str_ends_with(line, STR("\r"));
    return line;
}

static bool emit_file(struct expansion *expansion, struct str path, bool has_default)
{
    struct arena *scratch = expansion->reader->scratch;
    path = arena_copy(scratch, path);
    struct buffer content = buffer_in(scratch);
    struct diag problem;
    enum version_kind kind =
        input_store_read(expansion->reader->store, path.ptr, MAX_FILE_BYTES, &content, &problem);
    if (has_default && kind == VERSION_MISSING)
        return false;
    if (kind != VERSION_TEXT) {
        if (problem.kind == DIAG_OUT_OF_MEMORY)
            guard_stop(GUARD_OUT_OF_MEMORY);
        config_fail(expansion->reader, expansion->offset, "%s: %s", config_quote(scratch, path),
                    problem.message);
    }
    guard_spend((int64_t)content.capacity);
    emit(expansion, without_lone_line_end(buffer_str(&content)));
    return true;
}

static void emit_expanded(struct expansion *expansion, struct str text, unsigned depth);

/* `reference` is what stands between the braces. */
static void emit_reference(struct expansion *expansion, struct str reference, unsigned depth)
{
    struct config_reader *reader = expansion->reader;
    const char *separator = memmem(reference.ptr, reference.len, ":-", 2);
    struct str name = { reference.ptr, separator ? (size_t)(separator - reference.ptr) : reference.len };
    struct str mode = str_cut(&name, '.');
    bool is_variable = str_equal(mode, STR("env"));
    if (name.len == 0 || (!is_variable && !str_equal(mode, STR("file"))))
        config_fail(reader, expansion->offset,
                    "Cannot expand %s. Write ${env.NAME} or ${file.PATH}, or $$ for a dollar sign.",
                    config_quote(reader->scratch, reference));
    if (!mode_is_allowed(mode))
        config_fail(reader, expansion->offset,
                    "APOLLO_ROUTER_CONFIG_SUPPORTED_MODES does not allow \"%.*s\".", STR_ARG(mode));

    if (is_variable ? emit_variable(expansion, name, separator) : emit_file(expansion, name, separator))
        return;
    if (depth == MAX_NESTING)
        config_fail(reader, expansion->offset, "Defaults are nested deeper than %d levels.", MAX_NESTING);
    const char *fallback = separator + 2;
    emit_expanded(expansion, (struct str){ fallback, (size_t)(reference.ptr + reference.len - fallback) },
                  depth + 1);
}

static size_t find_closing_brace(struct expansion *expansion, struct str text)
{
    size_t depth = 0;
    for (size_t i = 0; i < text.len; i++) {
        depth += text.ptr[i] == '{';
        if (text.ptr[i] == '}' && --depth == 0)
            return i;
    }
    config_fail(expansion->reader, expansion->offset, "\"${\" is not closed. Write $$ for a dollar sign.");
}

static void emit_expanded(struct expansion *expansion, struct str text, unsigned depth)
{
    guard_spend((int64_t)text.len);
    while (text.len > 0) {
        size_t taken;
        if (str_starts_with(text, STR("${"))) {
            taken = find_closing_brace(expansion, text) + 1;
            emit_reference(expansion, (struct str){ text.ptr + 2, taken - 3 }, depth);
        } else if (str_starts_with(text, STR("$$"))) {
            taken = 2;
            buffer_append_char(&expansion->out, '$');
        } else {
            const char *dollar = memchr(text.ptr + 1, '$', text.len - 1);
            taken = dollar ? (size_t)(dollar - text.ptr) : text.len;
            buffer_append(&expansion->out, (struct str){ text.ptr, taken });
        }
        text = (struct str){ text.ptr + taken, text.len - taken };
    }
}

struct str config_expand(struct config_reader *reader, const struct config_node *node)
{
    struct expansion expansion = { reader, node->offset, buffer_in(reader->scratch) };
    emit_expanded(&expansion, node->text, 0);
    buffer_terminate(&expansion.out);
    return buffer_need(&expansion.out);
}
