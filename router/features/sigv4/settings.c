#include "router/config/setting.h"
#include "router/features/sigv4/sigv4.h"

#define IN_SETTINGS(member) IN(struct sigv4_settings, member)

/* It becomes part of a host name, and of a header. */
static bool is_name(struct str text)
{
    return text.len > 0 && strspn(text.ptr, "abcdefghijklmnopqrstuvwxyz0123456789-") == text.len;
}

static bool check_key(struct str text, struct diag *diag)
{
    return (text.len > 0 && config_is_visible_ascii(text, ",")) ||
           diag_fail(diag, DIAG_NO_OFFSET,
                     "It is empty, or has a space or another character that no key has.");
}

static const struct setting_type region = { SETTING_TEXT, .expected = "a region such as us-east-1",
                                            .is_valid = is_name };
static const struct setting_type service = { SETTING_TEXT, .expected = "a service's name such as lambda",
                                             .is_valid = is_name };
static const struct setting_type key = { SETTING_TEXT, .check = check_key };

static const struct setting role_rows[] = {
    { "role_arn", &key, IN(struct aws_role, arn),
      "The role to assume. Requests are signed with the role's credentials.", .is_required = true },
    { "session_name", &key, IN(struct aws_role, session_name),
      "The session name to use when assuming the role.", .is_required = true },
    { "external_id", &setting_string, IN(struct aws_role, external_id),
      "The external ID, if the role requires one." },
    { 0 },
};

static const struct setting_type role = { SETTING_MAPPING, .rows = role_rows };

static const struct setting hardcoded_rows[] = {
    { "region", &region, IN_SETTINGS(region), "The subgraph's region.", .is_required = true },
    { "service_name", &service, IN_SETTINGS(service),
      "The subgraph's AWS service, such as `lambda` or `vpc-lattice-svcs`.", .is_required = true },
    { "access_key_id", &key, IN_SETTINGS(hardcoded.key_id), "The access key's ID.", .is_required = true },
    { "secret_access_key", &key, IN_SETTINGS(hardcoded.secret), "The access key's secret.",
      .is_required = true },
    { "assume_role", &role, IN_SETTINGS(role) },
    { 0 },
};

static const struct setting chain_rows[] = {
    { "region", &region, IN_SETTINGS(region), "The subgraph's region.", .is_required = true },
    { "service_name", &service, IN_SETTINGS(service),
      "The subgraph's AWS service, such as `lambda` or `vpc-lattice-svcs`.", .is_required = true },
    { "profile_name", &setting_string, IN_SETTINGS(profile_name), "The profile, in place of `AWS_PROFILE`." },
    { "credentials_url", &setting_url, IN_SETTINGS(credentials_url),
      "The endpoint of an ECS task's or an EKS pod's credentials." },
    { "assume_role", &role, IN_SETTINGS(role) },
    { 0 },
};

static const struct setting_type hardcoded = { SETTING_MAPPING, .rows = hardcoded_rows };
static const struct setting_type chain = { SETTING_MAPPING, .rows = chain_rows };

static const struct setting source_rows[] = {
    { "hardcoded", &hardcoded, 0, sizeof(struct sigv4_settings),
      .description = "Signs with a key from the config." },
    { "default_chain", &chain, 0, sizeof(struct sigv4_settings),
      .description = "Signs with credentials from the environment, a profile or a web identity." },
    { 0 },
};

/* A subgraph's block takes nothing over from that of `all`. */
static void replace_settings(struct config_reader *reader, const void *from, void *to)
{
    if (!config_find(reader->node, "hardcoded") == !config_find(reader->node, "default_chain"))
        config_fail(reader, reader->node->offset, "%.*s takes either \"hardcoded\" or \"default_chain\".",
                    STR_ARG(reader->path));
    memcpy(to, from, sizeof(struct sigv4_settings));
}

static const struct setting_type source = { SETTING_MAPPING, .size = sizeof(struct sigv4_settings),
                                            .rows = source_rows, .convert = replace_settings };

static const struct setting rows[] = {
    { "authentication.subgraph.{all}.aws_sig_v4", &source, 0, sizeof(struct sigv4_settings),
      .description = "Signs requests to the subgraph. See [Signing for AWS](aws.md)." },
    { 0 },
};

struct settings_table sigv4_table = { "Signing for AWS", rows,
                                      .subgraph_size = sizeof(struct sigv4_settings) };
