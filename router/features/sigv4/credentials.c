/* Finds credentials where AWS's SDKs do, and in their order: the environment, a profile, a web identity, and
 * a container's endpoint. That last is a metadata address, so only the config can name it. It all runs under
 * a guard, which a failure stops. */
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/file.h"
#include "base/json.h"
#include "net/client/client.h"
#include "net/client/origin.h"
#include "router/config/setting.h"
#include "router/features/sigv4/sigv4.h"
#include "router/version.h"

enum { MAX_FILE_BYTES = 1 << 20, MAX_ANSWER_BYTES = 64 * 1024, MAX_ANSWER_DEPTH = 8, MAX_PROFILES = 8 };
enum { TIMEOUT_MS = 10 * 1000, STOP_CHECK_MS = 100 };

struct search {
    const struct sigv4_settings *settings;
    const atomic_bool *is_stopping;
    struct arena *arena;
    struct aws_credentials *found;
    struct diag *diag;
    struct str credentials_file, config_file; /* their texts */
};

#define FAIL(search, ...) (diag_fail((search)->diag, DIAG_NO_OFFSET, __VA_ARGS__), guard_stop(GUARD_STOPPED))

/* An empty one counts as unset. */
static struct str variable(const struct search *search, const char *name)
{
    const char *value = getenv(name);
    return arena_copy(search->arena, str_trim(str_from(value ? value : "")));
}

static struct str read_text(const struct search *search, const char *path)
{
    struct buffer text = buffer_in(search->arena);
    struct diag problem;
    if (file_is_stream(path))
        FAIL(search, "%s is a pipe or a device, which cannot be read again.", path);
    if (!file_read_text(path, MAX_FILE_BYTES, &text, &problem))
        FAIL(search, "%s: %s", path, problem.message);
    return buffer_str(&text);
}

static struct str cut_line(struct str *rest)
{
    struct str line = str_cut(rest, '\n');
    return str_trim(str_cut(&line, '\r'));
}

static struct str read_token(const struct search *search, const char *path)
{
    struct str text = read_text(search, path);
    return cut_line(&text);
}

/* Two of the three go into headers. */
static struct aws_credentials checked(const struct search *search, struct aws_credentials found,
                                      const char *source)
{
    if (found.key_id.len == 0 || found.secret.len == 0)
        FAIL(search, "An access key's ID or its secret is missing from %s.", source);
    if (!config_is_visible_ascii(found.key_id, "/,") || !config_is_visible_ascii(found.token, ""))
        FAIL(search, "The access key's ID or the session token from %s has characters that it cannot have.",
             source);
    return found;
}

/* Asking a server */

struct exchange {
    struct http_call call;
    struct buffer text; /* the answer's body, or why there is none */
    int status;
    bool is_done;
};

static void on_outcome(struct http_call *call, const struct http_outcome *outcome)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);
    exchange->is_done = true;
    exchange->status = outcome->body ? outcome->status : 0;
    buffer_append(&exchange->text, outcome->body ? outcome->body->bytes : outcome->reason);
}

/* Gives the body and the status. A request without a body is a GET. */
static struct str ask(const struct search *search, const char *server, struct str url,
                      struct http_request request, int *status)
{
    const struct http_options options = {
        .url = url,
        .headers = { &(struct http_header){ STR("user-agent"), STR("router/" ROUTER_VERSION) }, 1 },
        .max_answer_bytes = MAX_ANSWER_BYTES,
        .reuse = HTTP_REUSE_NEVER,
        .downloads = request.body.len == 0,
        .uses_curl = true,
        .lookup_interval_ms = TIMEOUT_MS,
    };
    struct diag problem;
    struct http_origin *origin = http_origin_create(&options, &problem);
    if (!origin)
        FAIL(search, "Cannot ask %s. %s", server, problem.message);
    struct exchange exchange = { { request, .done = on_outcome }, .text = buffer_in(search->arena) };
    struct loop *loop = loop_create();
    struct http_client *client = loop ? http_client_create(origin, loop) : NULL;
    if (client)
        http_client_send(client, &exchange.call);
    uint64_t deadline_ms = clock_monotonic_ms() + TIMEOUT_MS;
    while (client && !exchange.is_done && clock_monotonic_ms() < deadline_ms &&
           !(search->is_stopping && *search->is_stopping))
        loop_run_once(loop, STOP_CHECK_MS);
    if (!exchange.is_done)
        buffer_append(&exchange.text,
                      client ? STR("it took too long") : STR("memory or descriptors ran out"));
    http_client_abort(&exchange.call);
    http_client_destroy(client);
    loop_destroy(loop);
    http_origin_destroy(origin);

    buffer_terminate(&exchange.text);
    struct str text = buffer_need(&exchange.text);
    if (exchange.status == 0)
        FAIL(search, "No answer came from %s: %s.", server, text.ptr);
    *status = exchange.status;
    return text;
}

static time_t parse_expiry(const struct search *search, struct str text, const char *server)
{
    struct tm parts = { 0 };
    const char *zone = strptime(arena_copy(search->arena, text).ptr, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!zone || !strptime(zone + strspn(zone, ".0123456789"), "%z", &parts))
        FAIL(search, "The answer of %s has no time of expiry.", server);
    long offset_s = parts.tm_gmtoff;
    return timegm(&parts) - offset_s;
}

/* The text of the first element of that name. Those that are read hold no markup, and no credential has a
 * character that XML escapes. */
static struct str element(struct arena *arena, struct str xml, const char *name)
{
    struct str tag = arena_format(arena, "<%s>", name);
    const char *start = strstr(xml.ptr, tag.ptr);
    struct str text = start ? (struct str){ start + tag.len, strcspn(start + tag.len, "<") } : STR("");
    return arena_copy(arena, text);
}

static struct str sts_url(const struct search *search)
{
    struct str url = variable(search, "AWS_ENDPOINT_URL_STS");
    url = url.len > 0 ? url : variable(search, "AWS_ENDPOINT_URL");
    struct str region = search->settings->region;
    return url.len > 0 ? url
                       : arena_format(search->arena, "https://sts.%s.amazonaws.com%s/", region.ptr,
                                      str_starts_with(region, STR("cn-")) ? ".cn" : "");
}

static void add_parameter(struct buffer *form, const char *name, struct str value)
{
    if (value.len > 0) {
        buffer_format(form, "&%s=", name);
        percent_append(form, value);
    }
}

/* As the `caller`, or if that is NULL, as the web identity whose token is in the file. */
static struct aws_credentials assume(const struct search *search, struct aws_role role,
                                     const struct aws_credentials *caller, const char *token_path)
{
    struct arena *arena = search->arena;
    struct buffer form = buffer_in(arena);
    buffer_format(&form, "Action=AssumeRole%s&Version=2011-06-15", caller ? "" : "WithWebIdentity");
    add_parameter(&form, "RoleArn", role.arn);
    add_parameter(&form, "RoleSessionName", role.session_name.len > 0 ? role.session_name : STR("router"));
    add_parameter(&form, "DurationSeconds", role.duration_s);
    if (caller)
        add_parameter(&form, "ExternalId", role.external_id);
    else
        add_parameter(&form, "WebIdentityToken", read_token(search, token_path));
    struct http_header type = { STR("content-type"), STR("application/x-www-form-urlencoded") };
    struct http_request request = { .body = buffer_need(&form),
                                    .headers = { &type, 1 },
                                    .is_repeatable = true };

    struct str text = sts_url(search);
    struct url url;
    struct diag problem;
    if (!url_parse(text, arena, &url, &problem))
        FAIL(search, "Cannot ask STS. %s", problem.message);
    const struct sigv4_request unsigned_request = {
        STR("POST"), url.authority,     url.target, request.body, search->settings->region,
        STR("sts"),  .time = time(NULL)
    };
    struct sigv4_key key = { 0 };
    if (caller && !(sigv4_derive_key(&key, caller->secret, &unsigned_request) &&
                    sigv4_sign(&unsigned_request, caller, &key, &request.headers, arena)))
        guard_stop(GUARD_OUT_OF_MEMORY);

    int status;
    struct str xml = ask(search, "STS", text, request, &status);
    if (status != 200) {
        struct str code = element(arena, xml, "Code");
        /* The message of a wrong signature repeats the request, with its session token. */
        struct str message = element(arena, xml, "Message");
        FAIL(search, "STS refused the role %s with status %d: %.100s %.300s", role.arn.ptr, status, code.ptr,
             arena_copy(arena, cut_line(&message)).ptr);
    }
    struct aws_credentials given = { element(arena, xml, "AccessKeyId"),
                                     element(arena, xml, "SecretAccessKey"),
                                     element(arena, xml, "SessionToken"),
                                     parse_expiry(search, element(arena, xml, "Expiration"), "STS") };
    return checked(search, given, "the answer of STS");
}

static struct str member(struct arena *arena, const struct json_value *object, const char *name)
{
    return arena_copy(arena, json_member_text(object, name));
}

/* The sources. Each gives credentials without a key if it is not in use. */

static struct aws_credentials from_container(const struct search *search)
{
    if (!search->settings->credentials_url.ptr)
        return (struct aws_credentials){ 0 };
    struct str path = variable(search, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    struct http_header token = { STR("authorization"),
                                 path.len > 0 ? read_token(search, path.ptr)
                                              : variable(search, "AWS_CONTAINER_AUTHORIZATION_TOKEN") };
    if (!http_is_field_value(token.value))
        FAIL(search, "The container's authorization token holds a control character.");
    int status;
    const struct http_request request = { .headers = { &token, token.value.len > 0 }, .is_repeatable = true };
    struct str text = ask(search, "credentials_url", search->settings->credentials_url, request, &status);
    if (status != 200)
        FAIL(search, "credentials_url answered with status %d.", status);
    struct arena *arena = search->arena;
    struct diag unused;
    const struct json_value *root = json_parse(arena, text, MAX_ANSWER_DEPTH, &unused);
    struct aws_credentials given = { member(arena, root, "AccessKeyId"),
                                     member(arena, root, "SecretAccessKey"), member(arena, root, "Token"),
                                     parse_expiry(search, member(arena, root, "Expiration"),
                                                  "credentials_url") };
    return checked(search, given, "the answer of credentials_url");
}

static struct aws_credentials from_environment(const struct search *search)
{
    struct aws_credentials given = { variable(search, "AWS_ACCESS_KEY_ID"),
                                     variable(search, "AWS_SECRET_ACCESS_KEY"),
                                     .token = variable(search, "AWS_SESSION_TOKEN") };
    return given.key_id.len > 0 ? checked(search, given, "the environment") : given;
}

static struct aws_credentials from_web_identity(const struct search *search)
{
    struct str path = variable(search, "AWS_WEB_IDENTITY_TOKEN_FILE");
    struct aws_role role = { variable(search, "AWS_ROLE_ARN"),
                             .session_name = variable(search, "AWS_ROLE_SESSION_NAME") };
    if (path.len > 0 && role.arn.len == 0)
        FAIL(search, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not.");
    return path.len > 0 ? assume(search, role, NULL, path.ptr) : (struct aws_credentials){ 0 };
}

static struct str without_comment(struct str line)
{
    for (size_t i = 0; i < line.len; i++)
        if ((line.ptr[i] == '#' || line.ptr[i] == ';') && (i == 0 || strchr(" \t]", line.ptr[i - 1])))
            line.len = i;
    return str_trim(line);
}

/* The config file writes "[profile NAME]", but for the default one. `ptr` is NULL if there is no such
 * profile, and the text is empty if that lacks the key. */
static struct str find_in_file(struct str text, bool is_config, struct str profile, const char *key)
{
    struct str found = { 0 };
    for (bool is_inside = false; text.len > 0;) {
        struct str line = without_comment(cut_line(&text));
        if (str_starts_with(line, STR("["))) {
            str_cut(&line, '[');
            struct str name = str_trim(str_cut(&line, ']'));
            if (is_config && !str_equal(name, STR("default")) &&
                !str_equal(str_cut(&name, ' '), STR("profile")))
                name.len = 0;
            is_inside = str_equal(str_trim(name), profile);
            found = is_inside && !found.ptr ? STR("") : found;
        } else if (is_inside && str_equal_ignoring_case(str_trim(str_cut(&line, '=')), str_from(key))) {
            found = str_trim(line);
        }
    }
    return found;
}

static struct str property(const struct search *search, struct str profile, const char *key)
{
    struct str value = find_in_file(search->credentials_file, false, profile, key);
    return arena_copy(search->arena,
                      value.len > 0 ? value : find_in_file(search->config_file, true, profile, key));
}

static struct aws_credentials from_named_profile(const struct search *search, struct str name, unsigned depth)
{
    struct aws_credentials keys = { property(search, name, "aws_access_key_id"),
                                    property(search, name, "aws_secret_access_key"),
                                    .token = property(search, name, "aws_session_token") };
    struct aws_role role = { property(search, name, "role_arn"), property(search, name, "role_session_name"),
                             property(search, name, "external_id"),
                             property(search, name, "duration_seconds") };
    /* A role's source is its keys, even if it has a role too. That is how a profile can be its own source. */
    if (keys.key_id.len > 0 && (role.arn.len == 0 || depth > 0))
        return checked(search, keys, arena_format(search->arena, "the profile \"%s\"", name.ptr).ptr);
    if (role.arn.len == 0) {
        static const char *const unsupported[] = { "credential_process", "sso_session", "sso_start_url" };
        for (size_t i = 0; i < COUNT_OF(unsupported); i++)
            if (property(search, name, unsupported[i]).len > 0)
                FAIL(search, "The profile \"%s\" has %s, which is not supported.", name.ptr, unsupported[i]);
        return keys;
    }
    struct str token_path = property(search, name, "web_identity_token_file");
    if (token_path.len > 0)
        return assume(search, role, NULL, token_path.ptr);
    if (depth == MAX_PROFILES)
        FAIL(search, "The profiles' source_profile keys lead in a circle, or through more than %d.",
             MAX_PROFILES);
    struct str source = property(search, name, "source_profile");
    struct str kind = property(search, name, "credential_source");
    keys = source.len > 0                         ? from_named_profile(search, source, depth + 1)
           : str_equal(kind, STR("Environment"))  ? from_environment(search)
           : str_equal(kind, STR("EcsContainer")) ? from_container(search)
                                                  : (struct aws_credentials){ 0 };
    if (keys.key_id.len == 0)
        FAIL(search, "The profile \"%s\" has a role_arn, but no source that gives credentials.", name.ptr);
    return assume(search, role, &keys, NULL);
}

static struct str read_profiles(const struct search *search, const char *name, const char *otherwise)
{
    struct str given = variable(search, name);
    const char *path = given.len > 0 ? given.ptr : otherwise;
    if (str_starts_with(str_from(path), STR("~/")))
        path = arena_format(search->arena, "%s%s", variable(search, "HOME").ptr, path + 1).ptr;
    /* A service's user may have a home that it cannot enter, and /dev/null is a way to name no file. */
    bool is_absent =
        given.len > 0 ? file_is_missing(path) || strcmp(path, "/dev/null") == 0 : access(path, R_OK) != 0;
    return is_absent ? STR("") : read_text(search, path);
}

static struct aws_credentials from_profile(const struct search *whole)
{
    struct search search = *whole;
    search.credentials_file = read_profiles(whole, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
    search.config_file = read_profiles(whole, "AWS_CONFIG_FILE", "~/.aws/config");
    struct str name = whole->settings->profile_name.len > 0 ? whole->settings->profile_name
                                                            : variable(whole, "AWS_PROFILE");
    /* Where there are no profiles at all, a config that is shared with other machines still works. */
    if (name.len > 0 && search.credentials_file.len + search.config_file.len > 0 &&
        !find_in_file(search.credentials_file, false, name, "").ptr &&
        !find_in_file(search.config_file, true, name, "").ptr)
        FAIL(whole, "There is no profile \"%s\".", name.ptr);
    return from_named_profile(&search, name.len > 0 ? name : STR("default"), 0);
}

static void obtain(void *context)
{
    static struct aws_credentials (*const chain[])(
        const struct search *search) = { from_environment, from_profile, from_web_identity, from_container };
    const struct search *search = context;
    struct aws_credentials found = search->settings->hardcoded;
    for (size_t i = 0; i < COUNT_OF(chain) && found.key_id.len == 0; i++)
        found = chain[i](search);
    if (found.key_id.len == 0)
        FAIL(search,
             "Neither the environment, a profile nor a web identity has any. A container's endpoint is "
             "asked only if credentials_url names it, and EC2's never.");
    *search->found =
        search->settings->role.arn.ptr ? assume(search, search->settings->role, &found, NULL) : found;
}

bool aws_obtain_credentials(const struct sigv4_settings *settings, const atomic_bool *is_stopping,
                            struct arena *arena, struct aws_credentials *credentials, struct diag *diag)
{
    struct search search = { settings, is_stopping, arena, credentials, .diag = diag };
    enum guard_result result = guard_run(GUARD_UNLIMITED, obtain, &search);
    return result == GUARD_OUT_OF_MEMORY ? diag_out_of_memory(diag) : result == GUARD_DONE;
}
