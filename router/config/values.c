/* Reads single values, and holds the types that several tables use. */
#include <stdlib.h>

#include "net/client/url.h"
#include "net/http/header_names.h"
#include "net/tls_context.h"
#include "router/config/keys.h"
#include "router/config/quantity.h"

static void store_number(uint64_t number, void *value, size_t size)
{
    if (size == sizeof(bool))
        *(bool *)value = number;
    else if (size == sizeof(uint32_t))
        memcpy(value, &(uint32_t){ (uint32_t)number }, size);
    else
        memcpy(value, &number, sizeof number);
}

static uint64_t parse_bound(enum quantity_kind kind, const char *bound, uint64_t otherwise)
{
    uint64_t number;
    return bound && quantity_parse(kind, str_from(bound), &number) ? number : otherwise;
}

/* Gives the number, or the most that it can be. */
static uint64_t bounded(struct config_reader *reader, const struct setting *row,
                        const struct config_node *node, enum quantity_kind kind, uint64_t number, size_t size)
{
    static const char *const units[] = {
        [QUANTITY_COUNT] = "", [QUANTITY_BYTES] = " bytes", [QUANTITY_MILLISECONDS] = "ms"
    };
    struct arena *scratch = reader->scratch;
    struct str word = str_trim(config_expand(reader, node));
    if (number < parse_bound(kind, row->min, 0))
        config_fail_expecting(reader, node, arena_format(scratch, "at least %s", row->min).ptr, word);

    /* Signed maxima, so that whoever uses the value can add to it or take it as a signed number. */
    unsigned long long largest = size == sizeof(uint32_t) ? INT32_MAX : INT64_MAX;
    uint64_t max = parse_bound(kind, row->max, largest);
    if (number <= max)
        return number;
    const char *most = row->max ? row->max : arena_format(scratch, "%llu%s", largest, units[kind]).ptr;
    /* A number past 32 bits, or a year, is a way to write that there is no limit. */
    if (!row->lowers_to_max && (row->max || largest > INT32_MAX))
        config_fail_expecting(reader, node, arena_format(scratch, "at most %s", most).ptr, word);
    config_warn(reader, node->offset, "%.*s is lowered to %s, the most that it can be.",
                STR_ARG(reader->path), most);
    return max;
}

/* Finds `*word` among "a|b" or "a=1|b=2", and replaces it with what follows its "=". */
static bool find_word(const char *words, struct str *word, uint64_t *index)
{
    *index = 0;
    for (struct str rest = str_from(words ? words : ""); rest.len > 0; ++*index) {
        struct str meaning = str_cut(&rest, '|');
        if (str_equal(str_cut(&meaning, '='), *word)) {
            *word = meaning;
            return true;
        }
    }
    return false;
}

/* Quotes change nothing, since a value such as "${env.DEBUG}" often needs them. False if it is not of the
 * kind. */
static bool read_word(struct config_reader *reader, const struct setting *row,
                      const struct setting_type *type, const struct config_node *node, struct str word,
                      void *value, size_t size)
{
    uint64_t number;
    bool is_translated = find_word(type->words, &word, &number);
    if (type->kind == SETTING_BOOLEAN) {
        *(bool *)value = str_equal_ignoring_case(word, STR("true"));
        return *(bool *)value || str_equal_ignoring_case(word, STR("false"));
    }
    if (type->kind == SETTING_NUMBER) {
        char *end;
        double real = *(double *)value = strtod(word.ptr, &end);
        return word.len > 0 && end == word.ptr + word.len && real >= 0 && real <= type->max;
    }
    if (type->kind == SETTING_CHOICE) {
        if (!find_word(row->choices, &word, &number))
            return false;
    } else {
        enum quantity_kind kind = type->kind == SETTING_COUNT  ? QUANTITY_COUNT
                                  : type->kind == SETTING_SIZE ? QUANTITY_BYTES
                                                               : QUANTITY_MILLISECONDS;
        if (!quantity_parse(kind, word, &number))
            return false;
        if (!is_translated)
            number = bounded(reader, row, node, kind, number, size);
    }
    store_number(number, value, size);
    return true;
}

void config_read_scalar(struct config_reader *reader, const struct setting *row,
                        const struct setting_type *type, const struct config_node *node, void *value,
                        size_t size)
{
    static const char *const expectations[] = {
        [SETTING_TEXT] = "a string",
        [SETTING_BOOLEAN] = "true or false",
        [SETTING_COUNT] = "a whole number",
        [SETTING_SIZE] = "a size such as 2000000, 400KiB or 64MB",
        [SETTING_DURATION] = "a duration with a unit, such as 500ms, 30s or 5m",
        [SETTING_NUMBER] = "a number that is not negative",
    };
    const char *expected = type->kind == SETTING_CHOICE
                               ? arena_format(reader->scratch, "one of %s", row->choices).ptr
                           : type->expected ? type->expected
                                            : expectations[type->kind];
    if (node->kind != NODE_SCALAR)
        config_fail_expecting(reader, node, expected, (struct str){ 0 });
    struct str text = config_expand(reader, node);
    if (type->kind != SETTING_TEXT) {
        if (!read_word(reader, row, type, node, str_trim(text), value, size))
            config_fail_expecting(reader, node, expected, str_trim(text));
        return;
    }
    if (type->is_valid && !type->is_valid(text))
        config_fail_expecting(reader, node, expected, text);
    if (type->check)
        config_checked(reader, node, text, type->check);
    *(struct str *)value = arena_copy(&reader->config->arena, text);
}

static void convert_bound(struct config_reader *reader, const void *from, void *to)
{
    uint64_t number = *(const uint64_t *)from;
    if (number > UINT32_MAX)
        config_fail_expecting(reader, reader->node, "at most 4294967295",
                              config_expand(reader, reader->node));
    *(struct config_bound *)to = (struct config_bound){ true, (uint32_t)number };
}

const struct setting_type setting_string = { .kind = SETTING_TEXT };
const struct setting_type setting_boolean = { .kind = SETTING_BOOLEAN };
const struct setting_type setting_count = { .kind = SETTING_COUNT };
const struct setting_type setting_size = { .kind = SETTING_SIZE };
const struct setting_type setting_duration = { .kind = SETTING_DURATION };
const struct setting_type setting_choice = { .kind = SETTING_CHOICE };
const struct setting_type setting_bound = { SETTING_COUNT, .convert = convert_bound };
const struct setting_type setting_strings = { SETTING_LIST, .item = &setting_string };

/* Addresses and paths */

bool config_is_visible_ascii(struct str text, const char *excluded)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > '~' || strchr(excluded, text.ptr[i]))
            return false;
    return true;
}

struct config_strings config_json_path_steps(struct config_reader *reader, const char *path)
{
    struct arena *arena = &reader->config->arena;
    VEC(struct str) steps = { 0 };
    for (const char *at = path + (*path == '$'); *at;) {
        size_t length = strcspn(at, ".[]\"'");
        guard_spend((int64_t)sizeof(struct str));
        if (length > 0)
            VEC_PUSH(arena, steps, arena_copy(arena, (struct str){ at, length }));
        at += length > 0 ? length : 1;
    }
    return (struct config_strings){ steps.items, steps.count };
}

bool config_is_listen_address(struct str text)
{
    if (str_starts_with(text, STR("/")) || str_starts_with(text, STR(".")) ||
        str_starts_with(text, STR("unix:")))
        return true;
    const char *colon = memrchr(str_bytes(text), ':', text.len);
    if (!colon)
        return false;
    struct str host = { text.ptr, (size_t)(colon - text.ptr) };
    bool is_bracketed = str_starts_with(host, STR("[")) && str_ends_with(host, STR("]"));
    uint64_t port;
    return host.len > 0 && config_is_visible_ascii(host, is_bracketed ? "/" : "/:[]") &&
           quantity_parse(QUANTITY_COUNT, (struct str){ colon + 1, text.len - host.len - 1 }, &port) &&
           port <= UINT16_MAX;
}

bool config_is_same_listener(struct str a, struct str b)
{
    return str_equal(a, b) && !str_ends_with(a, STR(":0"));
}

static void check_listen_address(struct config_reader *reader, void *value)
{
    struct str *address = value;
    bool is_relative_path = !strchr(address->ptr, ':') && str_ends_with(*address, STR(".sock"));
    if (is_relative_path && !config_is_listen_address(*address))
        *address = arena_format(&reader->config->arena, "./%s", address->ptr);
    if (!config_is_listen_address(*address))
        config_fail_expecting(reader, reader->node, CONFIG_LISTEN_FORMS, *address);
}

static bool is_http_path(struct str path)
{
    return str_starts_with(path, STR("/")) && config_is_visible_ascii(path, "?#*{}");
}

const struct setting_type setting_listen_address = { SETTING_TEXT, "address", CONFIG_LISTEN_FORMS,
                                                     .after = check_listen_address };
const struct setting_type setting_http_path = { SETTING_TEXT, "path",
                                                "a path such as /graphql, without wildcards or a query",
                                                .is_valid = is_http_path, .json_pattern = "^/" };
const struct setting_type setting_url = { SETTING_TEXT, "URL", .check = url_check };
const struct setting_type setting_proxy_url = { SETTING_TEXT, "URL", .check = url_check_proxy };

/* Certificates and keys */

static bool is_pem(struct str text, struct diag *diag)
{
    return strstr(text.ptr, "-----BEGIN ") ||
           diag_fail(diag, DIAG_NO_OFFSET, "This is not PEM text. To read a file, write ${file.PATH}.");
}

static bool check_certificates(struct str text, struct diag *diag)
{
    return is_pem(text, diag) && pem_check_certificates(text, diag);
}

/* Apollo Router requires the key, so a config whose certificate has no chain leaves it empty. */
static bool check_intermediates(struct str text, struct diag *diag)
{
    return text.len == 0 || check_certificates(text, diag);
}

static bool check_key(struct str text, struct diag *diag)
{
    return is_pem(text, diag) && pem_check_key(text, diag);
}

const struct setting_type setting_certificates = { SETTING_TEXT, "PEM", .check = check_certificates };
const struct setting_type setting_intermediates = { SETTING_TEXT, "PEM", .check = check_intermediates };
const struct setting_type setting_private_key = { SETTING_TEXT, "PEM", .check = check_key };

/* Headers */

static void check_header_name(struct config_reader *reader, void *value)
{
    struct str *name = value;
    if (!http_is_token(*name))
        config_fail(reader, reader->node->offset, "%s is not a header name.",
                    config_quote(reader->scratch, *name));
    *name = header_name_in_lower_case(&reader->config->arena, *name);
}

static void check_own_header_name(struct config_reader *reader, void *value)
{
    const struct str *name = value;
    check_header_name(reader, value);
    if (header_is_reserved(*name))
        config_fail(reader, reader->node->offset, "%.*s cannot set the header %s.", STR_ARG(reader->path),
                    config_quote(reader->scratch, *name));
}

/* The value is never repeated in a message: it may be a secret. */
static void check_header_value(struct config_reader *reader, void *value)
{
    struct str *text = value;
    while (str_ends_with(*text, STR("\n")) || str_ends_with(*text, STR("\r")))
        text->len--;
    *text = str_trim(*text);
    if (!http_is_field_value(*text))
        config_fail(reader, reader->node->offset,
                    "A header's value cannot hold a line break or a control character.");
}

static void compile_pattern(struct config_reader *reader, const void *from, void *to)
{
    const struct str *source = from;
    struct arena *arena = &reader->config->arena;
    size_t size_before = arena->size;
    struct diag problem;
    const struct header_pattern *pattern = header_pattern_compile(arena, *source, &problem);
    guard_spend((int64_t)(arena->size - size_before));
    if (!pattern && problem.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (!pattern)
        config_fail(reader, reader->node->offset, "%s is not a regular expression: %s.",
                    config_quote(reader->scratch, *source), problem.message);
    *(const struct header_pattern **)to = pattern;
}

const struct setting_type setting_header_name = { SETTING_TEXT, "header name", .after = check_header_name };
const struct setting_type setting_own_header_name = { SETTING_TEXT, "header name",
                                                      .after = check_own_header_name };
const struct setting_type setting_header_names = { SETTING_LIST, .item = &setting_header_name };
const struct setting_type setting_header_value = { SETTING_TEXT, .after = check_header_value };
const struct setting_type setting_pattern = { SETTING_TEXT, "regular expression",
                                              .size = sizeof(struct header_pattern *),
                                              .convert = compile_pattern };
