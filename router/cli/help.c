#include "router/cli/help.h"

#include "base/buffer.h"

const struct flag flags[FLAG_COUNT] = {
    [FLAG_SUPERGRAPH] = { FLAGS_GENERAL, "--supergraph", "-s", "FILE", "APOLLO_ROUTER_SUPERGRAPH_PATH",
                          .help = "The composed supergraph schema; may be a URL" },
    [FLAG_SUPERGRAPH_CONFIG] = { FLAGS_GENERAL, "--supergraph-config", NULL, "FILE",
                                 .help = "In its place: compose it from this supergraph.yaml" },
    [FLAG_CONFIG] = { FLAGS_GENERAL, "--config", "-c", "FILE", "APOLLO_ROUTER_CONFIG_PATH",
                      "The YAML config, with Apollo Router's keys",
                      "rover's supergraph.yaml, which lists the subgraphs" },
    [FLAG_PROGRAMS] = { FLAGS_GENERAL, "--programs", NULL, "FILE",
                        .help = "Persisted operations from \"router compile\"" },
    [FLAG_HOT_RELOAD] = { FLAGS_GENERAL, "--hot-reload", "--hr", NULL, "APOLLO_ROUTER_HOT_RELOAD",
                          .help = "Reload when a file changes, as on SIGHUP" },
    [FLAG_LISTEN] = { FLAGS_GENERAL, "--listen", NULL, "HOST:PORT", "APOLLO_ROUTER_LISTEN_ADDRESS",
                      .help = "Where to serve (default 127.0.0.1:4000)" },
    [FLAG_WORKERS] = { FLAGS_GENERAL, "--workers", NULL, "N", "APOLLO_ROUTER_IO_THREADS",
                       .help = "Worker threads (default: one for each CPU)" },
    [FLAG_DEV] = { FLAGS_GENERAL, "--dev", NULL, NULL, "APOLLO_ROUTER_DEV",
                   .help = "The explorer, subgraph errors and hot reload" },
    [FLAG_CONTAINER] = { FLAGS_GENERAL, "--container", NULL, NULL, "ROUTER_IN_CONTAINER",
                         .help = "Without --config: find router.yaml, use 0.0.0.0" },
    [FLAG_LOG] = { FLAGS_GENERAL, "--log", "--log-level", "LEVEL", "APOLLO_ROUTER_LOG",
                   .help = "off, error, warn, info (default), debug or trace" },
    [FLAG_HELP] = { FLAGS_GENERAL, "--help", "-h", .help = "Print this text" },
    [FLAG_VERSION] = { FLAGS_GENERAL, "--version", "-V", .help = "Print the version" },

    [FLAG_VARIABLES] = { FLAGS_OF_PLAN, "--variables", NULL, "JSON",
                         .help = "Variables; needed only for @skip and @include" },
    [FLAG_OPERATION_NAME] = { FLAGS_OF_PLAN, "--operation-name", NULL, "NAME",
                              .help = "The operation, if the file has several" },
    [FLAG_FORMAT] = { FLAGS_OF_PLAN, "--format", NULL, "FORMAT", .help = "text (default), json or mermaid",
                      "text (default) or json" },
    [FLAG_STAGE] = { FLAGS_OF_PLAN, "--stage", NULL, "plan|program",
                     .help = "The fetch plan (default) or the compiled program" },

    [FLAG_MANIFEST] = { FLAGS_OF_COMPILE, "--manifest", NULL, "FILE",
                        .help = "In Apollo's or Relay's format; may be repeated" },
    [FLAG_OUTPUT] = { FLAGS_OF_COMPILE, "--output", "-o", "FILE", .help = "Where to save the programs",
                      "Where to save the supergraph (default: print it)" },

    [FLAG_TIMEOUT] = { FLAGS_OF_DOCTOR, "--timeout", NULL, "DURATION",
                       .help = "How long to wait for each answer (default 5s)",
                       "How long to wait for the subgraphs (default 30s)" },

    [FLAG_SUBGRAPH] = { FLAGS_OF_COMPOSE, "--subgraph", NULL, "NAME=URL",
                        .help = "A running subgraph, in place of a file; repeatable" },

    [FLAG_AGAINST] = { FLAGS_OF_CHECK, "--against", NULL, "FILE",
                       .help = "The earlier supergraph; takes --format text|json" },
    [FLAG_USAGE] = { FLAGS_OF_CHECK, "--usage", NULL, "FILE",
                     .help = "From \"router usage --format json\"; repeatable" },

    { FLAGS_SATISFIED, .name = "--anonymous-telemetry-disabled" },
    { FLAGS_IGNORED, "--license", NULL, "FILE", .variable = "APOLLO_ROUTER_LICENSE_PATH" },
    { FLAGS_IGNORED, "--apollo-key-path", NULL, "FILE", .variable = "APOLLO_KEY_PATH" },
    { FLAGS_IGNORED, "--apollo-uplink-endpoints", NULL, "URLS", .variable = "APOLLO_UPLINK_ENDPOINTS" },
    { FLAGS_IGNORED, "--apollo-uplink-timeout", NULL, "DURATION", .variable = "APOLLO_UPLINK_TIMEOUT" },
    { FLAGS_IGNORED, "--graph-artifact-reference", NULL, "REFERENCE",
      .variable = "APOLLO_GRAPH_ARTIFACT_REFERENCE" },
};

enum { HELP_COLUMN = 30 };

static void write_flag(struct buffer *out, const struct flag *flag, const char *help)
{
    size_t start = out->len;
    bool has_letter = flag->alias && strlen(flag->alias) == 2;
    buffer_format(out, "  %2s%s %s %s", has_letter ? flag->alias : "", has_letter ? "," : " ", flag->name,
                  flag->value_name ? flag->value_name : "");
    buffer_format(out, "%*s%s\n", HELP_COLUMN - (int)(out->len - start), "", help);
    if (flag->variable && help == flag->help)
        buffer_format(out, "%*s[%s]\n", HELP_COLUMN, "", flag->variable);
}

static void write_group(struct buffer *out, const char *title, enum flag_group group)
{
    buffer_format(out, "\n%s\n", title);
    for (size_t i = 0; i < FLAG_COUNT; i++)
        if (flags[i].group == group || (group == FLAGS_OF_COMPOSE && flags[i].help_for_compose))
            write_flag(out, &flags[i], flags[i].group == group ? flags[i].help : flags[i].help_for_compose);
}

void help_write(struct buffer *out)
{
    buffer_append(out,
                  STR("An Apollo Federation gateway.\n"
                      "\n"
                      "Usage:\n"
                      "  router --supergraph FILE [OPTIONS]\n"
                      "      Serve the graph at /graphql and /, and a health check at /health\n"
                      "  router dev (--supergraph-config FILE | --subgraph NAME=URL...) [OPTIONS]\n"
                      "      Compose and serve the graph with the explorer, and follow its changes\n"
                      "  router compose (--config FILE | --subgraph NAME=URL...) [-o FILE]\n"
                      "      Compose a supergraph from the subgraphs' schemas\n"
                      "  router plan --supergraph FILE [OPTIONS] QUERY_FILE\n"
                      "      Print the fetches that an operation needs\n"
                      "  router check --supergraph FILE [--config FILE] [FILE_OR_DIRECTORY...]\n"
                      "      Check the supergraph and the config, and validate and plan operations\n"
                      "  router check --supergraph FILE --against FILE [FILE_OR_DIRECTORY...]\n"
                      "      List the changes to the API schema, and fail on one that breaks operations\n"
                      "  router check --supergraph FILE --against FILE --usage FILE\n"
                      "      The same, and fail on one that breaks what routers have seen in use\n"
                      "  router usage URL_OR_FILE...\n"
                      "      Print who uses deprecated fields, which fields nobody uses, and likely N+1\n"
                      "  router compile --supergraph FILE [--config FILE] --manifest FILE -o FILE\n"
                      "      Compile persisted operations, and save the programs for --programs\n"
                      "  router doctor --supergraph FILE [--config FILE]\n"
                      "      Ask each subgraph whether it is up, and has what the supergraph expects\n"
                      "  router config validate FILE [--supergraph FILE]\n"
                      "      Check a config\n"
                      "  router config schema\n"
                      "      Print the config's JSON Schema, for editors\n"
                      "  router config reference\n"
                      "      Print every setting with its default, as Markdown\n"));
    write_group(out, "Options [and the environment variables that stand in for them]:", FLAGS_GENERAL);
    write_group(out, "Options of compose:", FLAGS_OF_COMPOSE);
    write_group(out, "Options of plan:", FLAGS_OF_PLAN);
    write_group(out, "Options of check:", FLAGS_OF_CHECK);
    write_group(out, "Options of compile:", FLAGS_OF_COMPILE);
    write_group(out, "Options of doctor:", FLAGS_OF_DOCTOR);
    buffer_append(out, STR("\nOptions of usage:\n"));
    write_flag(out, &flags[FLAG_FORMAT], flags[FLAG_FORMAT].help_for_compose);
    write_flag(out, &flags[FLAG_TIMEOUT], flags[FLAG_TIMEOUT].help);
    buffer_append(out,
                  STR("\nA FILE of \"-\" is standard input. The exit status is 1 for bad input, and 2 for a "
                      "bad command line.\n"));
}
