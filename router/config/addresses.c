#include "router/config/addresses.h"

#include "router/config/quantity.h"
#include "router/config/values.h"

static bool is_visible_ascii(struct str text, const char *excluded)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > '~' || strchr(excluded, text.ptr[i]))
            return false;
    return true;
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
    return host.len > 0 && is_visible_ascii(host, is_bracketed ? "/" : "/:[]") &&
           quantity_parse(QUANTITY_COUNT, (struct str){ colon + 1, text.len - host.len - 1 }, &port) &&
           port <= UINT16_MAX;
}

static void read_listen_address(struct config_reader *reader, const struct setting *setting,
                                const struct config_node *node, void *destination)
{
    (void)setting;
    struct str address = config_read_string(reader, node);
    if (!config_is_listen_address(address))
        config_fail_expecting(reader, node, CONFIG_LISTEN_FORMS, address);
    *(struct str *)destination = address;
}

static void read_http_path(struct config_reader *reader, const struct setting *setting,
                           const struct config_node *node, void *destination)
{
    (void)setting;
    struct str path = config_read_string(reader, node);
    if (!str_starts_with(path, STR("/")) || !is_visible_ascii(path, "?#*{}"))
        config_fail_expecting(reader, node, "a path such as /graphql, without wildcards or a query", path);
    *(struct str *)destination = path;
}

static void read_url(struct config_reader *reader, const struct setting *setting,
                     const struct config_node *node, void *destination)
{
    struct str url = config_read_string(reader, node);
    struct str rest = url;
    struct str scheme = str_cut(&rest, ':');
    bool is_known = false;
    for (struct str schemes = str_from(setting->choices); schemes.len > 0;)
        is_known |= str_equal_ignoring_case(str_cut(&schemes, '|'), scheme);
    /* The URL is not repeated: it may hold a password. */
    if (!is_known || !str_starts_with(rest, STR("//")) || rest.len == 2 || !is_visible_ascii(rest, ""))
        config_fail(reader, node->offset, "%.*s must be a URL, without spaces, that starts with (%s)://.",
                    STR_ARG(reader->path), setting->choices);
    *(struct str *)destination = url;
}

static void read_pem(struct config_reader *reader, const struct setting *setting,
                     const struct config_node *node, void *destination)
{
    (void)setting;
    struct str pem = config_read_string(reader, node);
    if (!strstr(pem.ptr, "-----BEGIN "))
        config_fail(reader, node->offset, "%.*s must be PEM text. To read a file, write ${file.PATH}.",
                    STR_ARG(reader->path));
    *(struct str *)destination = pem;
}

const struct setting_type setting_listen_address = { "address", "{\"type\":\"string\"}",
                                                     read_listen_address };
const struct setting_type setting_http_path = { "path", "{\"type\":\"string\",\"pattern\":\"^/\"}",
                                                read_http_path };
const struct setting_type setting_url = { "URL", "{\"type\":\"string\"}", read_url };
const struct setting_type setting_pem = { "PEM", "{\"type\":\"string\"}", read_pem };
