#include "router/config/inputs.h"

#include <stdio.h>

#include "base/file.h"
#include "base/log_queue.h"
#include "router/config/cross_check.h"
#include "schema/load.h"

enum { MAX_FILE_BYTES = 128 * 1024 * 1024, MAX_CONFIG_BYTES = 8 * 1024 * 1024 };

bool input_file_read(struct input_file *file, struct diag *diag)
{
    return file_read_text(file->path, MAX_FILE_BYTES, &file->text, diag);
}

const struct input_file *inputs_load(struct inputs *inputs, struct diag *diag)
{
    struct input_file *config_file = &inputs->config_file;
    if (config_file->path && !file_read_text(config_file->path, MAX_CONFIG_BYTES, &config_file->text, diag))
        return config_file;
    inputs->config = config_load(buffer_str(&config_file->text), &inputs->overrides, diag);
    if (!inputs->config)
        return config_file;

    struct input_file *supergraph = &inputs->supergraph;
    if (!supergraph->path)
        return NULL;
    if (!input_file_read(supergraph, diag))
        return supergraph;
    inputs->schema = schema_load(buffer_str(&supergraph->text), diag);
    if (!inputs->schema)
        return supergraph;
    if (config_cross_check(inputs->config, inputs->schema))
        return NULL;
    diag_out_of_memory(diag);
    return config_file;
}

void inputs_free(struct inputs *inputs)
{
    schema_free(inputs->schema);
    config_free(inputs->config);
    buffer_free(&inputs->supergraph.text);
    buffer_free(&inputs->config_file.text);
}

static const char *name_of(const struct input_file *file)
{
    if (!file->path)
        return "<default config>";
    return strcmp(file->path, "-") == 0 ? "<stdin>" : file->path;
}

void inputs_report(const struct input_file *file, const struct diag *diag)
{
    struct buffer report = { 0 };
    diag_render(diag, name_of(file), buffer_str(&file->text), &report);
    log_queue_flush();
    (void)fputs(buffer_terminate(&report) ? report.data : diag->message, stderr);
    buffer_free(&report);
}

static struct diag_position locate_warning(const struct inputs *inputs, struct config_warning warning)
{
    return diag_locate(buffer_str(&inputs->config_file.text),
                       warning.offset == DIAG_NO_OFFSET ? 0 : warning.offset);
}

void inputs_log_warnings(const struct inputs *inputs)
{
    VEC_EACH (warning, inputs->config->warnings) {
        struct diag_position position = locate_warning(inputs, warning);
        char place[LOG_MAX_LINE / 4];
        (void)snprintf(place, sizeof place, "%s:%u:%u", name_of(&inputs->config_file), position.line,
                       position.column);
        log_warn("Part of the config has no effect", LOG_TEXT("at", place),
                 LOG_STR("reason", warning.message));
    }
}

void inputs_print_warnings(const struct inputs *inputs)
{
    VEC_EACH (warning, inputs->config->warnings) {
        struct diag_position position = locate_warning(inputs, warning);
        (void)fprintf(stderr, "%s:%u:%u: warning: %.*s\n", name_of(&inputs->config_file), position.line,
                      position.column, STR_ARG(warning.message));
    }
}
