/* The flags, and the help that lists them. */
#ifndef ROUTER_CLI_HELP_H
#define ROUTER_CLI_HELP_H

struct buffer;

enum flag_id {
    FLAG_SUPERGRAPH,
    FLAG_SUPERGRAPH_CONFIG,
    FLAG_CONFIG,
    FLAG_PROGRAMS,
    FLAG_HOT_RELOAD,
    FLAG_LISTEN,
    FLAG_WORKERS,
    FLAG_DEV,
    FLAG_CONTAINER,
    FLAG_LOG,
    FLAG_HELP,
    FLAG_VERSION,
    FLAG_VARIABLES,
    FLAG_OPERATION_NAME,
    FLAG_FORMAT,
    FLAG_STAGE,
    FLAG_MANIFEST,
    FLAG_OUTPUT,
    FLAG_TIMEOUT,
    FLAG_SUBGRAPH,
    FLAG_AGAINST,
    FLAG_USAGE,
    FIRST_APOLLO_FLAG,
    FLAG_COUNT = FIRST_APOLLO_FLAG + 6,
};

enum flag_group {
    FLAGS_GENERAL,
    FLAGS_OF_PLAN,
    FLAGS_OF_COMPILE,
    FLAGS_OF_DOCTOR,
    FLAGS_OF_COMPOSE,
    FLAGS_OF_CHECK,
    FLAGS_SATISFIED, /* Apollo Router's, asking for what is always so */
    FLAGS_IGNORED,   /* Apollo Router's, with a warning */
};

struct flag {
    enum flag_group group;
    const char *name, *alias;
    const char *value_name; /* NULL for a switch */
    const char *variable;   /* in the environment */
    const char *help;
    const char *help_for_compose; /* if that takes it too */
};

extern const struct flag flags[FLAG_COUNT];

void help_write(struct buffer *out);

#endif
