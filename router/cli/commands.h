/* The command line, with the environment variables that stand in for its flags, and the subcommands. */
#ifndef ROUTER_CLI_COMMANDS_H
#define ROUTER_CLI_COMMANDS_H

#include <limits.h>

#include "planner/explain/explain.h"
#include "planner/plan.h"
#include "router/config/inputs.h"
#include "schema/schema.h"

enum command {
    COMMAND_SERVE,
    COMMAND_PLAN,
    COMMAND_CHECK,
    COMMAND_DOCTOR,
    COMMAND_COMPILE,
    COMMAND_COMPOSE,
    COMMAND_USAGE,
    COMMAND_CONFIG_VALIDATE,
    COMMAND_CONFIG_SCHEMA,
    COMMAND_CONFIG_REFERENCE,
    COMMAND_HELP,
    COMMAND_VERSION,
};

/* Strings are borrowed from `argv` and the environment, and are NULL if they were not given. */
struct arguments {
    enum command command;
    const char *supergraph;          /* a path, or URLs with commas between them */
    struct http_headers cdn_headers; /* if those are Hive's: with its key */
    const char *config;
    char found_config[PATH_MAX]; /* which `config` may point to */
    bool hot_reloads;
    struct config_overrides overrides;
    enum log_level log_level;
    const char *ignored_flags[16]; /* Apollo Router's, which do nothing here */
    size_t ignored_flag_count;

    const char *variables, *operation_name;
    enum explain_format format;
    bool wants_program;
    uint32_t timeout_ms;

    struct str manifests[64];
    const char *output;

    const char *against; /* the earlier supergraph */
    const char *usage_reports[64];
    uint32_t usage_report_count;

    const char *subgraph_list; /* rover's file, to compose and serve */
    struct str subgraphs[256]; /* each NAME=URL */
    uint32_t subgraph_count;

    char **files;
    size_t file_count;
};

/* Reorders `argv`. Returns false with a message in `diag`. */
bool arguments_parse(int argc, char **argv, struct arguments *arguments, struct diag *diag);

/* Each command appends its result to `out`, or reports to standard error and returns false. */

/* Lists what an operation compiles to. */
bool plan_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out);

/* Whether the router could run the operations in a client's files and directories. With `--against`, the
 * changes are in `out` even if they fail the check. */
bool check_command(const struct arguments *arguments, struct inputs *inputs, struct buffer *out);

/* Saves the programs of manifests for `--programs`. A failure leaves any earlier file as it was. */
bool compile_command(const struct arguments *arguments, struct inputs *inputs, struct buffer *out);

/* The part of that which `check` shares. The caller frees `*list` either way. */
struct operation_list;
bool compile_manifests(struct inputs *inputs, bool shows_progress, struct operation_list **list);

/* Composes a supergraph. With `--format json`, the errors are in `out` too. */
bool compose_command(const struct arguments *arguments, struct buffer *out);

/* Asks each subgraph whether it is what the supergraph expects. The report is in `out` even if one is not. */
bool doctor_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out);

/* Merges routers' usage reports. The result is in `out` even if it is incomplete. */
bool usage_command(const struct arguments *arguments, struct buffer *out);

/* The parts of that which `check` shares, and which run under a guard. The first adds the report at a URL or
 * in a file, or else a source with an error. The second says which requests a report covers, and what it
 * lacks. */
struct usage_report;
struct usage_row;
void usage_read(struct usage_report *report, const char *place, uint32_t timeout_ms);
void usage_write_extent(const struct usage_report *report, struct buffer *out);
struct str usage_user_name(struct arena *arena, const struct usage_row *user);

/* Takes a file of operations through validation and planning, for `router plan` and `router check`. What is
 * wrong goes to standard error, as file:line:column. */
struct operation_file {
    const struct inputs *inputs;
    struct input_file source;
    struct arena arena;
    struct operation *operation; /* once it is prepared */

    /* For a source that its owner has put together from a client's files, in place of reading one. It is told
     * of each fault, and what is for the client alone is left out. */
    void (*on_fault)(const struct operation_file *file, struct diag *diag);
};

/* `name.ptr` is NULL for the only operation. */
bool operation_file_prepare(struct operation_file *file, struct str name);

/* Under a guard. The caller releases the result, which is NULL on failure. */
struct program *operation_file_plan(struct operation_file *file, struct variable_values values);

/* Runs `work` under a guard, reports if memory ran out, and frees what the file holds. */
bool operation_file_run(struct operation_file *file, void (*work)(void *file));

/* Does what Apollo Client, Relay's compiler and urql do before they send an operation: takes out what is
 * meant for the client alone, with the variables and fragments that nothing else uses. Edits the document's
 * first operation and its fragments, which have not been validated. A directive that the API schema defines
 * stays. Runs under a guard. */
void client_document_strip(const struct schema *schema, struct ast_document *document, struct arena *arena);

/* Whether clients send nothing at all for it. */
bool client_document_is_local(const struct schema *schema, const struct ast_operation *operation);

#endif
