#include "router/features/telemetry/log_format.h"

#include <endian.h>
#include <unistd.h>

#include "base/codec.h"
#include "base/hash.h"
#include "base/json_scan.h"
#include "router/features/telemetry/spans.h"

/* Settings */

#define LOGGING "telemetry.exporters.logging"

static void convert_switch(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(enum log_switch *)to = *(const bool *)from ? SWITCH_ON : SWITCH_OFF;
}

static const struct setting_type option = { SETTING_BOOLEAN, .convert = convert_switch };
static const struct setting_type span_attribute_names = { SETTING_LIST, .item = &setting_string,
                                                          .max_items = MAX_ATTRIBUTES };

#define OPTION(key, member)                                                                                  \
    {                                                                                                        \
        key, &option, IN(struct format_settings, member)                                                     \
    }

/* The page on observability describes them once, where the reference would four times. */
static const struct setting option_rows[] = {
    OPTION("display_timestamp", timestamp),
    OPTION("display_level", level),
    OPTION("display_target", target),
    OPTION("display_thread_id", thread_id),
    OPTION("display_thread_name", thread_name),
    OPTION("display_resource", resource),
    OPTION("display_service_name", service_name),
    OPTION("display_service_namespace", service_namespace),
    OPTION("display_span_id", span_id),
    OPTION("display_current_span", current_span),
    OPTION("display_span_list", span_list),
    OPTION("ansi_escape_codes", colors),
    OPTION("expand_json_string_values", expands_json),
    { "display_trace_id", &setting_choice, IN(struct format_settings, trace_id),
      .choices = "auto|false|true|" TRACE_ID_FORMATS },
    { "span_attributes", &span_attribute_names, IN(struct format_settings, span_attributes) },
    { IGNORED("*", "log lines have no such field"), .off_when = "=false" },
    { 0 },
};

static void choose_format(struct config_reader *reader, void *value)
{
    const struct config_node *node = reader->node;
    if (node->entries.count != 1)
        config_fail_expecting(reader, node, "just one of json and text", (struct str){ 0 });
    struct format_settings *format = value;
    format->kind = config_find_entry(node, STR("json")) ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT;
    format->has_options = true;
}

static const struct setting_type options = { SETTING_MAPPING, .rows = option_rows };
static const struct setting format_rows[] = {
    { "json", &options, IN(struct format_settings, kind) },
    { "text", &options, IN(struct format_settings, kind) },
    { 0 },
};
static const struct setting_type format_with_options = { SETTING_MAPPING, .rows = format_rows,
                                                         .after = choose_format };
static const struct setting_type format_type = { SETTING_FORMS,
                                                 .forms = { &format_with_options, &setting_choice } };

#define IN_LOGGING(member) IN(struct logging_settings, member)
#define NEEDS_RESTART " A change needs a restart."

static const struct setting rows[] = {
    { "stdout.format", &format_type, IN_LOGGING(format.kind),
      "The log's format, or a mapping from `json` or `text` to [its options](observability.md#formats). "
      "`auto` is "
      "text on a terminal, and JSON lines elsewhere." NEEDS_RESTART,
      .default_value = "auto", .choices = "auto|json|text" },
    { "stdout.tty_format", &format_type, IN_LOGGING(tty_format.kind),
      "The format on a terminal. `auto` follows `format`." NEEDS_RESTART, .default_value = "auto",
      .choices = "auto|json|text" },
    { "stdout.rate_limit.enabled", &setting_boolean, IN_LOGGING(is_limited),
      "Limit the lines that have the same message, but for those of the access log." NEEDS_RESTART,
      .default_value = "false" },
    { "stdout.rate_limit.capacity", &setting_count, IN_LOGGING(capacity),
      "How many lines with the same message are written in each `interval`.", .default_value = "1",
      .min = "1" },
    { "stdout.rate_limit.interval", &setting_duration, IN_LOGGING(interval_ms),
      "The interval in which lines with the same message are counted.", .default_value = "1s", .min = "1ms" },
    { "common", &setting_resource, IN_LOGGING(resource) },
    { 0 },
};

const struct setting_type setting_logging = { SETTING_MAPPING, .rows = rows };

/* The document's depth bounds the recursion. */
static uint64_t hash_node(const struct config_node *node, uint64_t hash)
{
    if (!node)
        return hash;
    guard_spend(1);
    VEC_EACH (entry, node->entries)
        hash = hash_node(entry.value, hash_bytes(entry.key, hash));
    return hash_bytes(node->text, hash);
}

static bool is_on(enum log_switch setting, bool by_default)
{
    return setting == SWITCH_UNSET ? by_default : setting == SWITCH_ON;
}

static void add_constants(struct config_reader *reader, struct logging_settings *logging,
                          const struct format_settings *format, bool is_json)
{
    struct arena *arena = &reader->config->arena;
    VEC(struct log_field) constants = { 0 }, resource = { 0 };
    if (is_on(format->target, is_json && format->has_options))
        VEC_PUSH(arena, constants, LOG_TEXT("target", "router"));
    bool has_resource = is_on(
        format->resource, is_json && (format->has_options || config_find(reader->root, LOGGING ".common")));
    if (has_resource || format->service_name == SWITCH_ON || format->service_namespace == SWITCH_ON)
        resource_complete(reader, &logging->resource);
    VEC_EACH (pair, logging->resource.attributes) {
        struct log_field field = LOG_STR(arena_copy(arena, pair.key).ptr, pair.value);
        VEC_PUSH(arena, resource, field);
        if ((format->service_name == SWITCH_ON && str_equal(pair.key, STR("service.name"))) ||
            (format->service_namespace == SWITCH_ON && str_equal(pair.key, STR("service.namespace"))))
            VEC_PUSH(arena, constants, field);
    }
    if (has_resource)
        VEC_PUSH(arena, constants, LOG_OBJECT("resource", resource.items, resource.count));
    reader->config->log.style.constants = constants.items;
    reader->config->log.style.constant_count = constants.count;
}

void logging_complete(struct config_reader *reader, struct logging_settings *logging)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    const struct format_settings *format =
        is_terminal && logging->tty_format.kind != LOG_FORMAT_AUTO ? &logging->tty_format : &logging->format;
    bool is_json = format->kind == LOG_FORMAT_AUTO ? !is_terminal : format->kind == LOG_FORMAT_JSON;
    reader->config->log.format = format->kind;
    reader->config->log.style = (struct log_style){
        .hides_timestamp = !is_on(format->timestamp, true),
        .hides_level = !is_on(format->level, true),
        .shows_thread_id = is_on(format->thread_id, false),
        .shows_thread_name = is_on(format->thread_name, false),
        .has_colors = is_on(format->colors, format->has_options && is_terminal),
        .capacity = logging->is_limited ? logging->capacity : 0,
        .interval_ms = logging->interval_ms,
    };
    add_constants(reader, logging, format, is_json);
    logging->display = (struct log_display){
        .trace_id = format->trace_id == TRACE_ID_UNSET ? is_json || !format->has_options
                                                       : format->trace_id != TRACE_ID_HIDDEN,
        .trace_id_format =
            format->trace_id > TRACE_ID_SHOWN ? format->trace_id - TRACE_ID_IN_FIRST_FORMAT : 0,
        .span_id = is_on(format->span_id, is_json && format->has_options),
        .current_span = is_on(format->current_span, false),
        .span_list = is_on(format->span_list, true),
        .expands_json = is_on(format->expands_json, false),
        .span_attributes = format->span_attributes,
    };
    if (format->has_options && (logging->display.trace_id || logging->display.span_id))
        telemetry_settings(reader->config)->tracing.always_has_id = true;
    logging->hash = hash_node(config_find(reader->root, LOGGING), 0);
}

/* Lines */

static struct log_display display;

bool log_format_start(const struct logging_settings *logging)
{
    static struct arena arena;
    display = logging->display;
    struct config_strings names = display.span_attributes;
    struct str *copies = names.count > 0 ? arena_alloc(&arena, names.count * sizeof *copies) : NULL;
    for (uint32_t i = 0; copies && i < names.count; i++)
        copies[i] = arena_try_copy(&arena, names.items[i]);
    display.span_attributes.items = copies;
    return !arena.failed;
}

bool log_shows_spans(void)
{
    return display.span_list || display.current_span || display.span_attributes.count > 0;
}

struct id_texts {
    char trace_id[TRACE_ID_TEXT_BYTES], span_id[2 * sizeof(uint64_t)];
};

enum { MAX_ID_FIELDS = 2, MAX_SPAN_FIELDS = 2 };

static size_t add_ids(struct log_field *fields, size_t count, const struct line_context *context,
                      struct id_texts *texts)
{
    if (display.trace_id && !fields_find((struct field_list){ fields, count }, STR("trace_id")))
        fields[count++] = LOG_STR("trace_id", trace_id_format(context->trace->context.trace_id,
                                                              display.trace_id_format, texts->trace_id));
    if (!display.span_id || context->span_id == 0)
        return count;
    for (size_t i = 0; i < sizeof texts->span_id; i++)
        texts->span_id[i] = HEX_DIGITS[context->span_id >> (60 - 4 * i) & 15];
    fields[count++] = LOG_STR("span_id", ((struct str){ texts->span_id, sizeof texts->span_id }));
    return count;
}

/* Text that is a JSON object or list becomes that. */
static struct log_field expanded(struct log_field field, struct arena *arena)
{
    struct diag diag;
    if (!display.expands_json || field.kind != LOG_FIELD_TEXT ||
        !(str_starts_with(field.text, STR("{")) || str_starts_with(field.text, STR("["))) ||
        !json_parse(arena, field.text, JSON_SCAN_MAX_DEPTH, &diag))
        return field;
    struct buffer compact = buffer_in(arena);
    json_write_compact(&compact, field.text);
    return compact.failed ? field
                          : (struct log_field){ field.key, LOG_FIELD_REAL, .text = buffer_str(&compact) };
}

static size_t add_spans(struct log_field *fields, size_t count, const struct line_context *context)
{
    VEC_EACH (name, display.span_attributes) {
        const struct log_field *found = NULL;
        for (size_t service = SERVICE_COUNT; !found && service-- > 0;)
            found = fields_find(context->spans[service], name);
        if (found && !fields_find((struct field_list){ fields, count }, name))
            fields[count++] = expanded(*found, context->arena);
    }
    struct log_field *spans = arena_alloc(context->arena, SERVICE_COUNT * sizeof *spans);
    size_t span_count = 0;
    for (size_t service = 0; spans && service < SERVICE_COUNT; service++) {
        struct field_list own = context->spans[service];
        struct log_field *items =
            own.count > 0 ? arena_alloc(context->arena, (own.count + 1) * sizeof *items) : NULL;
        if (!items)
            continue;
        items[0] = LOG_TEXT("name", service_words[service]);
        for (size_t i = 0; i < own.count; i++)
            items[i + 1] = expanded(own.items[i], context->arena);
        spans[span_count++] = LOG_OBJECT("span", items, own.count + 1);
    }
    if (span_count > 0 && display.current_span)
        fields[count++] = spans[span_count - 1];
    if (span_count > 0 && display.span_list)
        fields[count++] = LOG_LIST("spans", spans, span_count);
    return count;
}

static void write_in_context(enum log_level level, struct log_limit *limit, bool is_rated,
                             const char *message, struct field_list given, const struct line_context *context)
{
    struct log_field fields[2 * MAX_ATTRIBUTES + 1 + MAX_ID_FIELDS + MAX_SPAN_FIELDS];
    size_t count = given.count;
    memcpy(fields, given.items, count * sizeof *fields);
    struct id_texts texts;
    if (context->trace)
        count = add_ids(fields, count, context, &texts);
    if (context->spans[SERVICE_ROUTER].count + context->spans[SERVICE_SUPERGRAPH].count +
            context->spans[SERVICE_SUBGRAPH].count >
        0)
        count = add_spans(fields, count, context);
    (is_rated ? log_write_rated : log_write)(level, limit, message, fields, count);
}

void log_event(enum log_level level, const char *message, struct field_list fields,
               const struct line_context *context)
{
    for (size_t i = 0; i < fields.count; i++)
        fields.items[i] = expanded(fields.items[i], context->arena);
    write_in_context(level, NULL, true, message, fields, context);
}

void log_about_response(enum log_level level, struct log_limit *limit, const char *message,
                        struct fields *fields, const struct response *response)
{
    const struct observation *observation = observation_of(response);
    struct line_context context = { observation->trace, .arena = response->arena };
    if (observation->trace)
        context.span_id = observation->trace->context.span_id;
    if (observation->span_notes && log_shows_spans())
        context.spans[SERVICE_ROUTER] = observation->span_notes->attributes;
    write_in_context(level, limit, limit != NULL, message,
                     (struct field_list){ fields->items, fields->count }, &context);
}
