#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "net/client/poller.h"
#include "router/cli/commands.h"
#include "router/cli/help.h"
#include "router/config/quantity.h"
#include "router/config/subgraph_list.h"
#include "router/features/hive/settings.h"
#include "router/features/persisted/settings.h"

#define FAIL(diag, ...) diag_fail(diag, DIAG_NO_OFFSET, __VA_ARGS__)
#define MOUNTED_SUPERGRAPH "/etc/router/supergraph.graphql"

static_assert(FLAG_COUNT - FIRST_APOLLO_FLAG <= COUNT_OF(((struct arguments *)0)->ignored_flags),
              "room for all");

/* A flag's value, and the flag or variable that gave it. */
struct given {
    const char *value, *name;
};

static const struct {
    const char *word, *second_word;
    size_t min_files, max_files;
    bool needs_supergraph;
} commands[] = {
    [COMMAND_SERVE] = { "dev", NULL, 0, 0, true },
    [COMMAND_PLAN] = { "plan", NULL, 1, 1, true },
    [COMMAND_CHECK] = { "check", NULL, 0, SIZE_MAX, true },
    [COMMAND_DOCTOR] = { "doctor", NULL, 0, 0, true },
    [COMMAND_COMPILE] = { "compile", NULL, 0, 0, true },
    [COMMAND_COMPOSE] = { "compose", NULL, 0, 0, false },
    [COMMAND_USAGE] = { "usage", NULL, 1, SIZE_MAX, false },
    [COMMAND_CONFIG_VALIDATE] = { "config", "validate", 0, 1, false },
    [COMMAND_CONFIG_SCHEMA] = { "config", "schema", 0, 0, false },
    [COMMAND_CONFIG_REFERENCE] = { "config", "reference", 0, 0, false },
    [COMMAND_HELP] = { "help", NULL, 0, SIZE_MAX, false },
};

static bool is(const char *text, const char *wanted)
{
    return text && wanted && strcmp(text, wanted) == 0;
}

static const struct flag *find_flag(struct str name)
{
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
        if (str_equal(name, str_from(flag->name)) || (flag->alias && str_equal(name, str_from(flag->alias))))
            return flag;
    return NULL;
}

static bool fail_on_flag(struct str name, struct diag *diag)
{
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++)
        if (edit_distance(name, str_from(flag->name)) <= 2 && name.len > 3)
            return FAIL(diag, "Unknown flag \"%.*s\". Did you mean %s?", STR_ARG(name), flag->name);
    return FAIL(diag, "Unknown flag \"%.*s\".", STR_ARG(name));
}

/* Takes "--flag", "--flag value", "--flag=value" or "-fvalue" off `*next`. */
static bool take_flag(char ***next, struct given *given, struct diag *diag)
{
    const char *word = *(*next)++;
    struct str name = { word, strcspn(word, "=") };
    const struct flag *flag = find_flag(name);
    const char *value = word[name.len] == '=' ? word + name.len + 1 : NULL;
    if (!flag) {
        flag = find_flag((struct str){ word, 2 });
        value = word + 2;
        /* "-config" is a slip for "--config", not the file "onfig". */
        if (!flag || !flag->value_name || str_equal(name, str_from(flag->name + 1)))
            return fail_on_flag(name, diag);
    }
    if (!value && flag->value_name && **next && !str_starts_with(str_from(**next), STR("--")))
        value = *(*next)++;
    if (flag->value_name && (!value || !*value))
        return FAIL(diag, "%s needs a value: %s %s.", flag->name, flag->name, flag->value_name);
    given[flag - flags] = (struct given){ value ? value : "true", flag->name };
    return true;
}

/* This flag and the next two may be repeated. */
static bool keep_subgraph(struct given *given, struct arguments *arguments, struct diag *diag)
{
    const char *value = given[FLAG_SUBGRAPH].value;
    uint32_t count = arguments->subgraph_count;
    if (!value || (count > 0 && arguments->subgraphs[count - 1].ptr == value))
        return true;
    if (count == COUNT_OF(arguments->subgraphs))
        return FAIL(diag, "--subgraph can be given %u times at most. A file can list more.", count);
    arguments->subgraphs[arguments->subgraph_count++] = str_from(value);
    return subgraph_list_check_flag(str_from(value), diag);
}

static bool keep_manifest(struct given *given, struct arguments *arguments, struct diag *diag)
{
    const char *path = given[FLAG_MANIFEST].value;
    uint32_t count = persisted_flags.manifests.count;
    if (!path || (count > 0 && arguments->manifests[count - 1].ptr == path))
        return true;
    if (count == COUNT_OF(arguments->manifests))
        return FAIL(diag, "--manifest can be given %u times at most. A config can list more.", count);
    arguments->manifests[count] = str_from(path);
    persisted_flags.manifests = (struct config_strings){ arguments->manifests, count + 1 };
    return true;
}

static bool keep_usage_report(struct given *given, struct arguments *arguments, struct diag *diag)
{
    const char *place = given[FLAG_USAGE].value;
    uint32_t count = arguments->usage_report_count;
    if (!place || (count > 0 && arguments->usage_reports[count - 1] == place))
        return true;
    if (count == COUNT_OF(arguments->usage_reports))
        return FAIL(diag, "--usage can be given %u times at most. \"router usage\" can merge more.", count);
    arguments->usage_reports[arguments->usage_report_count++] = place;
    return true;
}

/* Moves the words that are not flags to the front of `words`, which ends with NULL. */
static bool take_flags(char **words, struct given *given, struct arguments *arguments, struct diag *diag)
{
    arguments->files = words;
    bool flags_ended = false;
    for (char **next = words; *next;) {
        if (flags_ended || (*next)[0] != '-' || is(*next, "-")) {
            words[arguments->file_count++] = *next++;
        } else if (is(*next, "--")) {
            flags_ended = true;
            next++;
        } else if (!take_flag(&next, given, diag) || !keep_manifest(given, arguments, diag) ||
                   !keep_subgraph(given, arguments, diag) || !keep_usage_report(given, arguments, diag)) {
            return false;
        }
    }
    return true;
}

static bool take_command(struct arguments *arguments, struct diag *diag)
{
    if (arguments->file_count == 0)
        return true;
    const char *word = arguments->files[0];
    const char *second_word = arguments->file_count > 1 ? arguments->files[1] : NULL;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (is(word, commands[i].word) &&
            (!commands[i].second_word || is(second_word, commands[i].second_word))) {
            size_t length = commands[i].second_word ? 2 : 1;
            arguments->command = (enum command)i;
            arguments->files += length;
            arguments->file_count -= length;
            return true;
        }
    }
    if (is(word, "config"))
        return FAIL(diag, "\"router config\" is followed by validate, schema or reference.");
    if (strstr(word, "://")) {
        if (arguments->supergraph)
            return FAIL(diag,
                        "The supergraph is given twice: as a URL, and by --supergraph or its variable.");
        arguments->supergraph = word;
        arguments->files++;
        arguments->file_count--;
        return true;
    }
    if (strpbrk(word, "./"))
        return FAIL(diag, "Unexpected argument \"%s\". Did you mean --supergraph %s?", word, word);
    return FAIL(diag,
                "Unknown command \"%s\". The commands are compose, dev, plan, check, compile, doctor, usage "
                "and config.",
                word);
}

static bool fail_on_value(struct given given, const char *expected, struct diag *diag)
{
    return FAIL(diag, "%s must be %s, but is \"%s\".", given.name, expected, given.value);
}

static bool read_switch(struct given given, bool *is_on, struct diag *diag)
{
    static const char *const words[] = { "false", "true", "0", "1", "no", "yes", "off", "on" };
    *is_on = false;
    for (size_t i = 0; given.value && i < COUNT_OF(words); i++) {
        if (str_equal_ignoring_case(str_from(given.value), str_from(words[i]))) {
            *is_on = i % 2 == 1;
            return true;
        }
    }
    return !given.value || fail_on_value(given, "true or false", diag);
}

static bool read_listing(struct given stage, struct given given, struct arguments *arguments,
                         struct diag *diag)
{
    arguments->wants_program = is(stage.value, "program");
    if (stage.value && !arguments->wants_program && !is(stage.value, "plan"))
        return fail_on_value(stage, "plan or program", diag);
    if (is(given.value, "json"))
        arguments->format = EXPLAIN_JSON;
    else if (arguments->command != COMMAND_PLAN && given.value && !is(given.value, "text"))
        return fail_on_value(given, "text or json", diag);
    else if (is(given.value, "mermaid"))
        arguments->format = EXPLAIN_MERMAID;
    else if (given.value && !is(given.value, "text"))
        return fail_on_value(given, "text, json or mermaid", diag);
    return arguments->format != EXPLAIN_MERMAID || !arguments->wants_program ||
           FAIL(diag, "--format mermaid draws the plan, so it does not go with --stage program.");
}

static bool read_timeout(struct given given, struct arguments *arguments, struct diag *diag)
{
    /* An application in development mode loads its code for the first request. */
    const char *usual = arguments->command == COMMAND_COMPOSE ? "30s" : "5s";
    uint64_t value;
    if (!quantity_parse(QUANTITY_MILLISECONDS, str_from(given.value ? given.value : usual), &value) ||
        value == 0 || value > UINT32_MAX)
        return fail_on_value(given, "a duration, such as 500ms or 30s", diag);
    arguments->timeout_ms = (uint32_t)value;
    return true;
}

/* Takes a level, or a Rust log filter such as "warn,apollo_router=debug", of which only the router's part
 * counts. */
static bool parse_log_filter(const char *filter, enum log_level *level)
{
    bool is_found = false;
    for (struct str rest = str_from(filter); rest.len > 0;) {
        struct str directive = str_trim(str_cut(&rest, ','));
        is_found |= log_parse_level(directive, level);
        if (str_equal(str_cut(&directive, '='), STR("apollo_router")) && log_parse_level(directive, level))
            return true;
    }
    return is_found;
}

static bool read_log_level(struct given given, enum log_level *level, struct diag *diag)
{
    *level = LOG_LEVEL_INFO;
    if (given.value && !parse_log_filter(given.value, level) && !strchr(given.value, '='))
        return fail_on_value(given, "off, error, warn, info, debug or trace", diag);
    const char *rust_log = getenv("RUST_LOG");
    if (rust_log)
        parse_log_filter(rust_log, level);
    return true;
}

static bool read_overrides(const struct given *given, struct config_overrides *overrides, struct diag *diag)
{
    overrides->listen = given[FLAG_LISTEN].value;
    if (overrides->listen && !config_is_listen_address(str_from(overrides->listen)))
        return fail_on_value(given[FLAG_LISTEN], CONFIG_LISTEN_FORMS, diag);

    uint64_t workers = 0;
    const char *count = given[FLAG_WORKERS].value;
    if (count &&
        !(quantity_parse(QUANTITY_COUNT, str_from(count), &workers) && workers >= 1 && workers <= 1024))
        return fail_on_value(given[FLAG_WORKERS], "a number from 1 to 1024", diag);
    overrides->workers = (uint32_t)workers;
    overrides->dev = given[FLAG_DEV].value;
    return true;
}

/* A switch that is off loses its value. */
static bool check_groups(struct given *given, struct arguments *arguments, struct diag *diag)
{
    static const enum command owners[FLAGS_IGNORED + 1] = { [FLAGS_OF_PLAN] = COMMAND_PLAN,
                                                            [FLAGS_OF_COMPILE] = COMMAND_COMPILE,
                                                            [FLAGS_OF_DOCTOR] = COMMAND_DOCTOR,
                                                            [FLAGS_OF_COMPOSE] = COMMAND_COMPOSE,
                                                            [FLAGS_OF_CHECK] = COMMAND_CHECK };
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        bool is_on = given[i].value != NULL;
        if (!flags[i].value_name && !read_switch(given[i], &is_on, diag))
            return false;
        given[i].value = is_on ? given[i].value : NULL;
        enum command owner = owners[flags[i].group];
        bool is_shared = flags[i].help_for_compose != NULL;
        if (is_on && owner != COMMAND_SERVE && owner != arguments->command &&
            !(is_shared && arguments->command == COMMAND_COMPOSE) &&
            !(i == FLAG_FORMAT && (arguments->against || given[FLAG_USAGE].value)) &&
            !((i == FLAG_FORMAT || i == FLAG_TIMEOUT) && arguments->command == COMMAND_USAGE) &&
            !(i == FLAG_SUBGRAPH && arguments->command == COMMAND_SERVE))
            return FAIL(diag, "%s is a flag of \"router %s\"%s.", flags[i].name, commands[owner].word,
                        is_shared ? " and \"router compose\"" : "");
        if (is_on && flags[i].group == FLAGS_IGNORED)
            arguments->ignored_flags[arguments->ignored_flag_count++] = given[i].name;
    }
    return true;
}

/* A variable that names a supergraph may come from the container's image, so these flags beat it. */
static bool check_composing(const struct given *given, struct arguments *arguments, struct diag *diag)
{
    const char *list = arguments->subgraph_list;
    if (list && arguments->command != COMMAND_SERVE)
        return FAIL(diag,
                    "--supergraph-config is for serving. For a file, run \"router compose --config FILE\".");
    if (arguments->command != COMMAND_SERVE || (!list && arguments->subgraph_count == 0))
        return true;
    bool is_given =
        arguments->supergraph && !is(given[FLAG_SUPERGRAPH].name, flags[FLAG_SUPERGRAPH].variable);
    if (is_given || (list && arguments->subgraph_count > 0))
        return FAIL(diag, "Give only one of --supergraph, --supergraph-config and --subgraph.");
    arguments->supergraph = NULL;
    return !list || !file_is_stream(list) ||
           FAIL(diag, "--supergraph-config must be a file, since it is read again.");
}

/* For a command line that names none. */
static bool find_supergraph(struct arguments *arguments, bool is_in_container, struct diag *diag)
{
    if (arguments->supergraph || arguments->subgraph_list || arguments->subgraph_count > 0)
        return true;
    const char *urls = getenv("APOLLO_ROUTER_SUPERGRAPH_URLS");
    if (urls && *urls)
        arguments->supergraph = urls;
    else if (commands[arguments->command].needs_supergraph &&
             !hive_find_supergraph(&arguments->supergraph, &arguments->cdn_headers, diag))
        return false;
    if (!arguments->supergraph && is_in_container && arguments->command == COMMAND_SERVE)
        arguments->supergraph = MOUNTED_SUPERGRAPH;
    return true;
}

static bool check_files(struct arguments *arguments, struct diag *diag)
{
    bool composes = arguments->subgraph_list || arguments->subgraph_count > 0;
    size_t max_files = commands[arguments->command].max_files;
    if (arguments->file_count > max_files)
        return FAIL(diag, "Unexpected argument \"%s\".", arguments->files[max_files]);
    if (commands[arguments->command].needs_supergraph && !arguments->supergraph && !composes) {
        bool expects_download = getenv("APOLLO_GRAPH_REF");
        return FAIL(diag, "A supergraph is needed: pass --supergraph FILE.%s",
                    expects_download ? " It is not fetched from GraphOS."
                    : arguments->command == COMMAND_SERVE
                        ? " To compose one, pass --supergraph-config FILE or --subgraph NAME=URL."
                        : "");
    }
    if (arguments->file_count < commands[arguments->command].min_files)
        return FAIL(diag, arguments->command == COMMAND_USAGE
                              ? "A report is needed: a URL such as http://127.0.0.1:9090/usage, or a file."
                              : "A file with the operation is needed, or \"-\" for standard input.");
    if (arguments->command == COMMAND_COMPILE && !arguments->output)
        return FAIL(diag,
                    "A file for the programs is needed: pass -o FILE, or \"-o -\" for standard output.");
    if (arguments->command == COMMAND_COMPOSE && !arguments->config == (arguments->subgraph_count == 0))
        return FAIL(diag,
                    "Name the subgraphs either with --config supergraph.yaml, or with --subgraph NAME=URL.");
    size_t from_standard_input = is(arguments->supergraph, "-") + is(arguments->against, "-") +
                                 is(arguments->config, "-") + is(persisted_flags.programs_path, "-");
    for (size_t i = 0; i < persisted_flags.manifests.count; i++)
        from_standard_input += is(arguments->manifests[i].ptr, "-");
    for (size_t i = 0; i < arguments->file_count; i++)
        from_standard_input += is(arguments->files[i], "-");
    for (size_t i = 0; i < arguments->usage_report_count; i++)
        from_standard_input += is(arguments->usage_reports[i], "-");
    if (from_standard_input > 1)
        return FAIL(diag, "Only one file can come from standard input.");
    if (arguments->command != COMMAND_CONFIG_VALIDATE)
        return true;
    if (arguments->file_count > 0)
        arguments->config = arguments->files[0];
    return arguments->config || FAIL(diag, "A config is needed: router config validate FILE.");
}

/* A config that is mounted must count, or the router would serve without its guards. So a file that cannot be
 * read, or a link that leads nowhere, is taken too, and stops the start. The last folder is that of Apollo
 * Router's image. */
static void prepare_container(struct arguments *arguments)
{
    arguments->overrides.default_listen = "0.0.0.0:4000"; /* a published port cannot reach loopback */
    const char *graph = arguments->subgraph_list ? arguments->subgraph_list : arguments->supergraph;
    struct str beside = str_folder(str_from(graph && !poller_is_url(graph) ? graph : "/etc/router/"));
    const struct str folders[] = { beside, STR("/etc/router/"), STR("/dist/config/") };
    static const char *const names[] = { "router.yaml", "router.yml" };
    for (size_t i = 0; i < COUNT_OF(folders) * COUNT_OF(names) && !arguments->config; i++) {
        char *path = arguments->found_config;
        (void)snprintf(path, PATH_MAX, "%.*s%s", STR_ARG(folders[i / COUNT_OF(names)]),
                       names[i % COUNT_OF(names)]);
        struct stat status;
        if (lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR))
            arguments->config = path;
    }
}

bool arguments_parse(int argc, char **argv, struct arguments *arguments, struct diag *diag)
{
    *arguments = (struct arguments){ .command = COMMAND_SERVE };
    struct given given[FLAG_COUNT] = { 0 };
    if (!take_flags(argv + (argc > 0), given, arguments, diag))
        return false;
    if (given[FLAG_HELP].value || given[FLAG_VERSION].value) {
        arguments->command = given[FLAG_HELP].value ? COMMAND_HELP : COMMAND_VERSION;
        return true;
    }
    /* This is the image's own command. A variable may be meant for another program, and a mount cannot be. */
    if (given[FLAG_CONTAINER].value && !given[FLAG_SUPERGRAPH].value && arguments->file_count == 0 &&
        access(MOUNTED_SUPERGRAPH, F_OK) == 0)
        given[FLAG_SUPERGRAPH] = (struct given){ MOUNTED_SUPERGRAPH, flags[FLAG_SUPERGRAPH].variable };
    /* The variables are about serving: the config that they name is not a list of subgraphs. */
    bool composes = arguments->file_count > 0 && is(arguments->files[0], commands[COMMAND_COMPOSE].word);
    for (size_t i = 0; i < FLAG_COUNT && !composes; i++) {
        const char *value = flags[i].variable ? getenv(flags[i].variable) : NULL;
        if (!given[i].value && value && *value)
            given[i] = (struct given){ value, flags[i].variable };
    }
    if (arguments->file_count > 0 && is(arguments->files[0], commands[COMMAND_SERVE].word))
        given[FLAG_DEV] = (struct given){ "true", flags[FLAG_DEV].name };
    arguments->supergraph = given[FLAG_SUPERGRAPH].value;
    arguments->subgraph_list = given[FLAG_SUPERGRAPH_CONFIG].value;
    arguments->config = given[FLAG_CONFIG].value;
    persisted_flags.programs_path = given[FLAG_PROGRAMS].value;
    arguments->output = given[FLAG_OUTPUT].value;
    arguments->against = given[FLAG_AGAINST].value;
    arguments->variables = given[FLAG_VARIABLES].value;
    arguments->operation_name = given[FLAG_OPERATION_NAME].value;
    bool is_valid =
        take_command(arguments, diag) && check_groups(given, arguments, diag) &&
        read_overrides(given, &arguments->overrides, diag) &&
        read_log_level(given[FLAG_LOG], &arguments->log_level, diag) &&
        read_listing(given[FLAG_STAGE], given[FLAG_FORMAT], arguments, diag) &&
        read_timeout(given[FLAG_TIMEOUT], arguments, diag) && check_composing(given, arguments, diag) &&
        find_supergraph(arguments, given[FLAG_CONTAINER].value, diag) && check_files(arguments, diag);
    arguments->hot_reloads = given[FLAG_HOT_RELOAD].value;
    if (is_valid && given[FLAG_CONTAINER].value && !arguments->config)
        prepare_container(arguments);
    return is_valid;
}
