#include "router/features/persisted/formats.h"

#include "base/codec.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "planner/program_check.h"
#include "planner/program_layout.h"
#include "router/version.h"
#include "schema/request_errors.h"

#define APOLLO_FORMAT "apollo-persisted-query-manifest"
#define FORMAT "router-programs"
#define VERSION "1"

enum { MAX_MANIFEST_DEPTH = 64, MAX_DEPTH = 32 };

enum part { PART_FORMAT, PART_VERSION, PART_COMPILED_FOR, PART_OPERATIONS, PART_CHECKSUM, PART_COUNT };

static const char *const part_names[PART_COUNT] = { "format", "version", "compiledFor", "operations",
                                                    "checksum" };

struct reading {
    struct operation_list *list;
    struct str text;
    const char *file;
    struct diag *diag;
    struct str parts[PART_COUNT]; /* of a file of programs */
    bool is_other_format;
    /* What must be freed if the guard stops. */
    struct arena scratch;
    struct program *program;
};

/* `at` may be NULL. */
static _Noreturn __attribute__((format(printf, 3, 4))) void
fail(const struct reading *reading, const struct json_value *at, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(reading->diag, at ? (size_t)(at->raw.ptr - reading->text.ptr) : DIAG_NO_OFFSET, format,
               arguments);
    va_end(arguments);
    guard_stop(GUARD_STOPPED);
}

static const struct json_value *parse(struct reading *reading, struct str json, uint32_t max_depth)
{
    const struct json_value *value = json_parse(&reading->scratch, json, max_depth, reading->diag);
    if (!value)
        guard_stop(GUARD_STOPPED);
    return value;
}

static bool run_reading(void (*read)(void *reading), struct reading *reading)
{
    enum guard_result result = guard_run(GUARD_UNLIMITED, read, reading);
    program_release(reading->program);
    arena_free(&reading->scratch);
    return result == GUARD_OUT_OF_MEMORY ? diag_out_of_memory(reading->diag) : result == GUARD_DONE;
}

static struct listed_document *add(const struct reading *reading, struct str id, struct str client_name,
                                   const struct json_value *body)
{
    if (id.len == 0)
        fail(reading, body, "The ID of this operation is empty.");
    const struct listed_id *listed =
        operation_list_add(reading->list, id, client_name, body->text, reading->file);
    if (!str_equal(listed->document->body, body->text))
        fail(reading, body, "The ID \"%.*s\" already has another body, in %s.", EXCERPT_ARG(id),
             listed->file);
    return listed->document;
}

static const struct json_value *need_string(const struct reading *reading, const struct json_value *operation,
                                            const char *key)
{
    const struct json_value *member = json_member(operation, str_from(key));
    if (!member || member->kind != JSON_KIND_STRING)
        fail(reading, member ? member : operation, "An operation must be an object whose \"%s\" is a string.",
             key);
    return member;
}

/* An entry of "operations", in Apollo's manifest or in a file of programs. */
static struct listed_document *add_operation(const struct reading *reading,
                                             const struct json_value *operation)
{
    const struct json_value *id = need_string(reading, operation, "id");
    const struct json_value *body = need_string(reading, operation, "body");
    const struct json_value *client = json_member(operation, STR("clientName"));
    if (client && client->kind != JSON_KIND_NULL)
        need_string(reading, operation, "clientName");
    return add(reading, id->text, json_member_text(operation, "clientName"), body);
}

static void read_relay(const struct reading *reading, const struct json_value *root)
{
    for (const struct json_value *member = root->first; member; member = member->next) {
        if (member->kind != JSON_KIND_STRING)
            fail(reading, member,
                 "In Relay's format, the value of the ID \"%.*s\" must be a string. Apollo's "
                 "format needs \"format\": \"" APOLLO_FORMAT "\".",
                 EXCERPT_ARG(member->key));
        add(reading, member->key, (struct str){ 0 }, member);
    }
}

static void read_manifest(void *context)
{
    struct reading *reading = context;
    const struct json_value *root = parse(reading, reading->text, MAX_MANIFEST_DEPTH);
    if (root->kind != JSON_KIND_OBJECT)
        fail(reading, root, "A manifest must be a JSON object, in Apollo's or Relay's format.");
    const struct json_value *format = json_member(root, STR("format"));
    const struct json_value *version = json_member(root, STR("version"));
    const struct json_value *operations = json_member(root, STR("operations"));
    if (!format || !str_equal(format->text, STR(APOLLO_FORMAT))) {
        /* In Relay's format, "format" and "operations" could be IDs, whose values are then documents. */
        if (operations && operations->kind != JSON_KIND_STRING)
            fail(reading, format ? format : root, "The manifest's \"format\" must be \"" APOLLO_FORMAT "\".");
        read_relay(reading, root);
        return;
    }
    if (!version || !str_equal(version->raw, STR("1")))
        fail(reading, version ? version : root, "The manifest's \"version\" must be 1.");
    if (!operations || operations->kind != JSON_KIND_LIST)
        fail(reading, operations ? operations : root, "The manifest's \"operations\" must be a list.");
    for (const struct json_value *operation = operations->first; operation; operation = operation->next)
        add_operation(reading, operation);
}

bool manifest_read(struct operation_list *list, struct str text, const char *file, struct diag *diag)
{
    return run_reading(read_manifest, &(struct reading){ list, text, file, .diag = diag });
}

static uint32_t column_count(const struct program_field *field)
{
    return field->kind == PROGRAM_FIELD_TEXT || field->kind == PROGRAM_FIELD_RANGE ? 2 : 1;
}

/* Appends a line that names each array and its columns. */
static void describe_layout(struct buffer *out)
{
    for (size_t i = 0; i < PROGRAM_ARRAY_COUNT; i++) {
        const struct program_layout *layout = &program_layouts[i];
        buffer_format(out, "%s%s", i > 0 ? " " : "", layout->name);
        for (uint32_t j = 0; j < layout->field_count; j++)
            buffer_format(out, "%c%s%s", j == 0 ? '(' : ' ', layout->fields[j].name,
                          column_count(&layout->fields[j]) == 2 ? "*2" : "");
        buffer_append_char(out, ')');
    }
}

/* Whether the program would be read back as it is. If not, `diag` says why. */
static bool can_be_saved(const struct program *program, struct diag *diag)
{
    if (utf8_valid_length(program->text) < program->text.len)
        return diag_fail(diag, DIAG_NO_OFFSET, "Its text is not UTF-8.");
    return program_check(program, diag);
}

static void write_item(const struct program_layout *layout, const char *item, struct buffer *out)
{
    char separator = '[';
    for (const struct program_field *field = layout->fields; field < layout->fields + layout->field_count;
         field++) {
        for (uint32_t i = 0; i < column_count(field); i++, separator = ',') {
            uint32_t number;
            if (field->kind == PROGRAM_FIELD_FLAG)
                number = *(const bool *)(item + field->offset);
            else
                memcpy(&number, item + field->offset + i * sizeof number, sizeof number);
            buffer_append_char(out, separator);
            if (number == PROGRAM_NONE)
                buffer_append(out, STR("-1"));
            else
                buffer_append_decimal(out, number);
        }
    }
    buffer_append_char(out, ']');
}

void program_json_write(const struct program *program, struct buffer *out)
{
    buffer_append(out, STR("{\"text\":"));
    json_write_string(out, program->text);
    for (enum program_array array = 0; array < PROGRAM_ARRAY_COUNT; array++) {
        const struct program_layout *layout = &program_layouts[array];
        struct program_items items = program_items(program, array);
        buffer_format(out, ",\"%s\":[", layout->name);
        for (uint32_t i = 0; i < items.count; i++) {
            buffer_append(out, i > 0 ? STR(",") : STR(""));
            write_item(layout, items.bytes + i * layout->item_size, out);
        }
        buffer_append_char(out, ']');
    }
    buffer_append_char(out, '}');
}

static bool read_number(const struct json_value *value, uint32_t *number)
{
    uint64_t read = PROGRAM_NONE;
    bool is_read = str_equal(value->raw, STR("-1")) || str_parse_decimal(value->raw, PROGRAM_NONE - 1, &read);
    *number = (uint32_t)read;
    return is_read;
}

static bool read_item(const struct program_layout *layout, const struct json_value *row, char *item)
{
    const struct json_value *column = row->kind == JSON_KIND_LIST ? row->first : NULL;
    for (const struct program_field *field = layout->fields; field < layout->fields + layout->field_count;
         field++) {
        for (uint32_t i = 0; i < column_count(field); i++, column = column->next) {
            uint32_t number;
            if (!column || !read_number(column, &number) || (field->kind == PROGRAM_FIELD_FLAG && number > 1))
                return false;
            if (field->kind == PROGRAM_FIELD_FLAG)
                *(bool *)(item + field->offset) = number;
            else
                memcpy(item + field->offset + i * sizeof number, &number, sizeof number);
        }
    }
    return !column;
}

static bool read_arrays(struct program *program, const struct json_value *const *lists, struct diag *diag)
{
    for (enum program_array array = 0; array < PROGRAM_ARRAY_COUNT; array++) {
        const struct program_layout *layout = &program_layouts[array];
        char *items = (char *)program_items(program, array).bytes;
        uint32_t index = 0;
        for (const struct json_value *row = lists[array]->first; row; row = row->next, index++) {
            if (!read_item(layout, row, items + index * layout->item_size))
                return diag_fail(diag, DIAG_NO_OFFSET, "%s[%u] is not the list of numbers that it should be.",
                                 layout->name, index);
        }
    }
    return true;
}

static const struct json_value *need_member(const struct json_value *object, const char *name,
                                            enum json_kind kind, struct diag *diag)
{
    const struct json_value *member = json_member(object, str_from(name));
    if (member && member->kind == kind)
        return member;
    diag_fail(diag, DIAG_NO_OFFSET, "A program lacks its \"%s\".", name);
    return NULL;
}

struct program *program_json_read(const struct json_value *object, struct diag *diag)
{
    const struct json_value *text = need_member(object, "text", JSON_KIND_STRING, diag);
    if (!text)
        return NULL;
    const struct json_value *lists[PROGRAM_ARRAY_COUNT];
    uint32_t counts[PROGRAM_ARRAY_COUNT];
    for (size_t i = 0; i < PROGRAM_ARRAY_COUNT; i++) {
        lists[i] = need_member(object, program_layouts[i].name, JSON_KIND_LIST, diag);
        if (!lists[i])
            return NULL;
        counts[i] = lists[i]->count;
    }
    struct program *program = program_allocate(counts, text->text);
    if (!program)
        diag_out_of_memory(diag);
    else if (read_arrays(program, lists, diag) && program_check(program, diag))
        return program;
    program_release(program);
    return NULL;
}

static void spell_string(struct str text, struct buffer *out)
{
    buffer_append_char(out, '"');
    buffer_append_decimal(out, text.len);
    buffer_append_char(out, ':');
    buffer_append(out, text);
}

/* Part of the format: compact JSON, but with a comma after each item and none after a key, and with each
 * string as a quote, its length, a colon and its decoded bytes. */
static void spell(const struct json_value *value, struct buffer *out)
{
    if (value->kind == JSON_KIND_STRING) {
        spell_string(value->text, out);
        return;
    }
    bool is_object = value->kind == JSON_KIND_OBJECT;
    if (!is_object && value->kind != JSON_KIND_LIST) {
        buffer_append(out, value->raw);
        return;
    }
    buffer_append_char(out, is_object ? '{' : '[');
    for (const struct json_value *child = value->first; child; child = child->next) {
        if (is_object)
            spell_string(child->key, out);
        spell(child, out);
        buffer_append_char(out, ',');
    }
    buffer_append_char(out, is_object ? '}' : ']');
}

/* False if memory ran out. */
static bool add_to_checksum(struct digester *checksum, const struct json_value *operation)
{
    struct buffer spelling = { 0 };
    spell(operation, &spelling);
    digester_add(checksum, buffer_str(&spelling));
    bool is_added = !spelling.failed;
    buffer_free(&spelling);
    return is_added;
}

static void write_hex(struct buffer *out, const char *key, struct str bytes)
{
    buffer_format(out, "\"%s\":\"", key);
    hex_append(out, bytes);
    buffer_append_char(out, '"');
}

static uint32_t write_programs(const struct listed_document *document, struct buffer *out)
{
    uint32_t count = 0;
    buffer_append(out, STR(",\"programs\":["));
    VEC_EACH (listed, document->programs) {
        struct diag diag;
        if (!can_be_saved(listed.program, &diag)) {
            out->failed |= diag.kind == DIAG_OUT_OF_MEMORY;
            continue;
        }
        buffer_format(out, "%s\n  {\"operationName\":", count++ > 0 ? "," : "");
        json_write_string(out, listed.operation_name);
        buffer_append_char(out, ',');
        write_hex(out, "variant", listed.variant);
        buffer_append(out, STR(",\"program\":"));
        program_json_write(listed.program, out);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
    return count;
}

static uint32_t write_operation(const struct listed_id *listed, struct digester *checksum, struct buffer *out)
{
    size_t start = out->len;
    buffer_append(out, STR("{\"id\":"));
    json_write_string(out, listed->id);
    if (listed->client_name.ptr) {
        buffer_append(out, STR(",\"clientName\":"));
        json_write_string(out, listed->client_name);
    }
    buffer_append(out, STR(",\"body\":"));
    json_write_string(out, listed->document->body);
    uint32_t count = listed->document->first_id == listed ? write_programs(listed->document, out) : 0;
    buffer_append_char(out, '}');

    struct arena scratch = { 0 };
    struct diag diag;
    const struct json_value *written =
        out->failed
            ? NULL
            : json_parse(&scratch, (struct str){ out->data + start, out->len - start }, MAX_DEPTH, &diag);
    out->failed |= !written || !add_to_checksum(checksum, written);
    arena_free(&scratch);
    return count;
}

uint32_t saved_write(const struct operation_list *list, struct buffer *out)
{
    buffer_append(out, STR("{\"format\":\"" FORMAT "\",\"version\":" VERSION ",\n"
                           "\"compiledFor\":{\"router\":\"" ROUTER_VERSION "\","));
    write_hex(out, "supergraph", digest_str(&list->basis.supergraph));
    buffer_append_char(out, ',');
    write_hex(out, "settings", digest_str(&list->basis.settings));
    buffer_append(out, STR(",\"layout\":\""));
    describe_layout(out);
    buffer_append(out, STR("\"},\n\"operations\":["));

    struct digester checksum;
    digester_start(&checksum);
    uint32_t count = 0;
    VEC_EACH (listed, list->ids) {
        buffer_append(out, listed_index > 0 ? STR(",\n ") : STR("\n "));
        count += write_operation(listed, &checksum, out);
    }
    buffer_append(out, STR("],\n"));
    struct digest digest = digester_finish(&checksum);
    write_hex(out, "checksum", digest_str(&digest));
    buffer_append(out, STR("}\n"));
    return count;
}

static void find_parts(struct reading *reading)
{
    struct buffer decoded = buffer_in(&reading->scratch);
    const char *at = reading->text.len > 0 ? json_scan_space(reading->text.ptr) : "";
    if (*at != '{')
        fail(reading, NULL, "It is not a JSON object.");
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &decoded, &key);
        at = value ? json_scan_value(value) : NULL;
        for (size_t i = 0; at && i < PART_COUNT; i++) {
            if (!str_equal(key, str_from(part_names[i])))
                continue;
            if (reading->parts[i].ptr)
                fail(reading, NULL, "It has a key twice.");
            reading->parts[i] = (struct str){ value, (size_t)(at - value) };
        }
    }
    if (decoded.failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (!at || json_scan_space(at) != reading->text.ptr + reading->text.len)
        fail(reading, NULL, "It is cut short, or is not valid JSON.");
}

static const struct json_value *parse_part(struct reading *reading, enum part part)
{
    return parse(reading, reading->parts[part].ptr ? reading->parts[part] : STR("null"), MAX_DEPTH);
}

static void read_heading(struct reading *reading)
{
    if (!str_equal(parse_part(reading, PART_FORMAT)->text, STR(FORMAT))) {
        reading->is_other_format = true;
        fail(reading, NULL,
             "This is not a file of programs: its \"format\" is not \"" FORMAT "\". To make one from a "
             "manifest, use \"router compile\".");
    }
    const struct json_value *version = parse_part(reading, PART_VERSION);
    if (version->kind != JSON_KIND_NUMBER)
        fail(reading, NULL, "It lacks its \"version\".");

    const struct json_value *target = parse_part(reading, PART_COMPILED_FOR);
    struct buffer layout = buffer_in(&reading->scratch);
    describe_layout(&layout);
    struct program_basis *basis = &reading->list->basis;
    if (!str_equal(version->raw, STR(VERSION)) ||
        !str_equal(json_member_text(target, "router"), STR(ROUTER_VERSION)) ||
        !str_equal(json_member_text(target, "layout"), buffer_need(&layout)))
        reading->list->stale_reason = "another version of the router";
    else if (!digest_from_hex(json_member_text(target, "supergraph"), &basis->supergraph))
        reading->list->stale_reason = "another supergraph";
    else if (!digest_from_hex(json_member_text(target, "settings"), &basis->settings))
        reading->list->stale_reason = "other planner settings";
}

static struct str read_variant(struct reading *reading, struct str hex)
{
    char *bytes = ARENA_ARRAY(&reading->scratch, char, hex.len / 2);
    if (!hex.ptr || !hex_decode(hex, bytes))
        fail(reading, NULL, "A program lacks its \"variant\".");
    return (struct str){ bytes, hex.len / 2 };
}

static void read_programs(struct reading *reading, const struct json_value *programs,
                          struct listed_document *document)
{
    if (programs->kind != JSON_KIND_LIST)
        fail(reading, NULL, "An operation's \"programs\" are not a list.");
    for (const struct json_value *entry = programs->first; entry; entry = entry->next) {
        struct listed_program listed = { .operation_name = json_member_text(entry, "operationName"),
                                         .variant =
                                             read_variant(reading, json_member_text(entry, "variant")) };
        if (!listed.operation_name.ptr)
            fail(reading, NULL, "A program lacks its \"operationName\".");
        listed.program = reading->program =
            program_json_read(json_member(entry, STR("program")), reading->diag);
        if (!listed.program)
            guard_stop(GUARD_STOPPED);
        operation_list_add_program(reading->list, document, listed);
        program_release(reading->program);
        reading->program = NULL;
    }
}

/* A tree of the whole file would take some thirty times its size, so each operation is parsed by itself. */
static struct digest read_operations(struct reading *reading)
{
    const char *at = reading->parts[PART_OPERATIONS].ptr;
    if (!at || *at != '[')
        fail(reading, NULL, "It lacks its \"operations\".");
    struct digester checksum;
    digester_start(&checksum);
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']')) {
        const char *start = at;
        at = json_scan_value(start);
        arena_free(&reading->scratch);
        const struct json_value *operation =
            parse(reading, (struct str){ start, (size_t)(at - start) }, MAX_DEPTH);
        if (!add_to_checksum(&checksum, operation))
            guard_stop(GUARD_OUT_OF_MEMORY);
        struct listed_document *document = add_operation(reading, operation);
        const struct json_value *programs = json_member(operation, STR("programs"));
        if (programs && !reading->list->stale_reason)
            read_programs(reading, programs, document);
    }
    return digester_finish(&checksum);
}

static void read_saved(void *context)
{
    struct reading *reading = context;
    find_parts(reading);
    read_heading(reading);
    struct digest actual = read_operations(reading);
    struct digest stated;
    if (!digest_from_hex(parse_part(reading, PART_CHECKSUM)->text, &stated) ||
        !digest_equal(&actual, &stated))
        fail(reading, NULL, "Its checksum does not match.");
}

bool saved_read(struct operation_list *list, struct str text, const char *file, struct diag *diag)
{
    struct reading reading = { list, text, file, .diag = diag };
    if (run_reading(read_saved, &reading))
        return true;
    const struct diag cause = *diag;
    if (cause.kind != DIAG_OUT_OF_MEMORY && !reading.is_other_format)
        diag_fail(diag, DIAG_NO_OFFSET,
                  "The file of programs is damaged. %s Make it again with \"router compile\".",
                  cause.message);
    return false;
}
