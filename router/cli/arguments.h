/* The command line, and the environment variables that stand in for its flags. */
#ifndef ROUTER_CLI_ARGUMENTS_H
#define ROUTER_CLI_ARGUMENTS_H

#include <limits.h>

#include "base/diag.h"
#include "planner/explain/explain.h"
#include "router/config/config.h"

enum command {
    COMMAND_SERVE,
    COMMAND_PLAN,
    COMMAND_CHECK,
    COMMAND_DOCTOR,
    COMMAND_COMPILE,
    COMMAND_CONFIG_VALIDATE,
    COMMAND_CONFIG_SCHEMA,
    COMMAND_CONFIG_REFERENCE,
    COMMAND_HELP,
    COMMAND_VERSION,
};

/* Strings are borrowed from `argv` and the environment, and are NULL if they were not given. */
struct arguments {
    enum command command;
    const char *supergraph; /* a path, or URLs with commas between them */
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

    char **files;
    size_t file_count;
};

/* Reorders `argv`. Returns false with a message in `diag`. */
bool arguments_parse(int argc, char **argv, struct arguments *arguments, struct diag *diag);

void arguments_write_help(struct buffer *out);

#endif
