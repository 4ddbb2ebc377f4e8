/* Reads the command line, loads the files that it names, and runs the command. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "net/client/poller.h"
#include "net/loop_thread.h"
#include "router/cli/commands.h"
#include "router/cli/help.h"
#include "router/config/input_store.h"
#include "router/config/recomposer.h"
#include "router/core/generation.h"
#include "router/process/serve.h"
#include "router/version.h"
#include "schema/operation.h"

enum { EXIT_USAGE = 2 };

static bool start_serving(const struct arguments *arguments, struct inputs *inputs)
{
    const struct config *config = inputs->config;
    log_set_output(STDOUT_FILENO, config->log.format);
    log_set_style(&config->log.style);
    log_set_level(config->log.enabled ? arguments->log_level : LOG_LEVEL_OFF);

    inputs_tell_warnings(inputs, true);
    for (size_t i = 0; i < arguments->ignored_flag_count; i++)
        log_warn("An option of Apollo Router is not supported and is ignored",
                 LOG_TEXT("option", arguments->ignored_flags[i]));
    if (arguments->overrides.dev)
        log_warn("Development mode: clients see the schema and subgraphs' errors");
    return serve(inputs, arguments->hot_reloads || arguments->overrides.dev);
}

static bool run_on_inputs(const struct arguments *arguments, struct inputs *inputs, struct buffer *out)
{
    if (arguments->command == COMMAND_SERVE)
        return start_serving(arguments, inputs);
    /* Programs do not depend on what a missing config lacks. */
    if (arguments->command != COMMAND_COMPILE || arguments->config)
        inputs_tell_warnings(inputs, false);
    if (arguments->command == COMMAND_PLAN)
        return plan_command(arguments, inputs, out);
    if (arguments->command == COMMAND_COMPILE)
        return compile_command(arguments, inputs, out);
    if (arguments->command == COMMAND_DOCTOR)
        return doctor_command(arguments, inputs, out);
    struct diag diag;
    log_set_level(LOG_LEVEL_WARN);
    if (inputs->schema && !generation_check(inputs, &diag)) {
        inputs_report(&inputs->supergraph, &diag);
        return false;
    }
    if (arguments->command == COMMAND_CHECK)
        return check_command(arguments, inputs, out);
    buffer_format(out, "%s is valid.\n", arguments->config);
    return true;
}

static bool load_and_run(const struct arguments *arguments, struct buffer *out)
{
    /* A reload that is asked for while the router starts must not kill it. */
    if (arguments->command == COMMAND_SERVE)
        serve_hold_reloads();
    struct input_store store = { .inotify = -1 };
    struct poller download = { .urls = arguments->supergraph,
                               .subject = "the supergraph",
                               .settings_key = "supergraph.download",
                               .user_agent = STR("router/" ROUTER_VERSION),
                               .headers = arguments->cdn_headers,
                               .follows_redirects = arguments->cdn_headers.count > 0,
                               .is_plausible = arguments->cdn_headers.count > 0 ? text_may_be_graphql : NULL,
                               .allows_http = true };
    struct inputs inputs = {
        .supergraph.path = arguments->supergraph,
        .config_file.path = arguments->config,
        .tables = feature_tables,
        .overrides = arguments->overrides,
    };
    inputs.overrides.store = &store;
    /* With no config to judge by, an operation's author gets introspection and "Did you mean" hints. */
    inputs.overrides.dev |= arguments->command != COMMAND_SERVE && !arguments->config;
    if (arguments->supergraph && poller_is_url(arguments->supergraph)) {
        poller_init(&download);
        inputs.download = &download;
        inputs.supergraph.name = download.name;
    }
    struct recomposer recomposer = { arguments->subgraph_list,
                                     { arguments->subgraphs, arguments->subgraph_count },
                                     .is_for_development = arguments->overrides.dev };
    if (recomposer.path || recomposer.flags.count > 0) {
        recomposer_init(&recomposer);
        inputs.download = &recomposer.poller;
        inputs.supergraph.path = inputs.supergraph.name = recomposer.poller.name;
    }

    struct diag diag;
    const struct input_file *faulty = inputs_load(&inputs, &diag);
    if (faulty)
        inputs_report(faulty, &diag);
    bool ok = !faulty && run_on_inputs(arguments, &inputs, out);
    inputs_free(&inputs);
    background_stop();
    input_store_free(&store);
    recomposer_free(&recomposer);
    return ok;
}

static bool run(const struct arguments *arguments, struct buffer *out)
{
    switch (arguments->command) {
    case COMMAND_CONFIG_SCHEMA:
    case COMMAND_CONFIG_REFERENCE:
        config_describe(feature_tables, arguments->command == COMMAND_CONFIG_SCHEMA, out);
        break;
    case COMMAND_HELP:
        help_write(out);
        break;
    case COMMAND_VERSION:
        buffer_append(out, STR("router " ROUTER_VERSION "\n"));
        break;
    case COMMAND_COMPOSE:
    case COMMAND_USAGE: {
        bool ok = (arguments->command == COMMAND_USAGE ? usage_command : compose_command)(arguments, out);
        background_stop();
        return ok;
    }
    default:
        return load_and_run(arguments, out);
    }
    return true;
}

static bool print(const struct buffer *out)
{
    errno = ENOMEM;
    if (!out->failed && (out->len == 0 || fwrite(out->data, out->len, 1, stdout) == 1) && fflush(stdout) == 0)
        return true;
    perror("router: Cannot write the output");
    return false;
}

int main(int argc, char **argv)
{
    struct arguments arguments;
    struct diag diag;
    if (!arguments_parse(argc, argv, &arguments, &diag)) {
        (void)fprintf(stderr, "router: %s\nRun \"router --help\" for the usage.\n", diag.message);
        return EXIT_USAGE;
    }
    struct buffer out = { 0 };
    bool ok = run(&arguments, &out);
    if (ok || arguments.command == COMMAND_DOCTOR || arguments.command == COMMAND_COMPOSE ||
        arguments.command == COMMAND_USAGE || arguments.against || arguments.usage_report_count > 0)
        ok &= print(&out);
    buffer_free(&out);
    memory_release_spares();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
