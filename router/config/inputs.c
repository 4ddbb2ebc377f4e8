#include "router/config/inputs.h"

#include <stdio.h>

#include "base/file.h"
#include "base/log_queue.h"
#include "router/config/cross_check.h"
#include "router/config/download.h"
#include "router/config/sources.h"
#include "router/persisted/list.h"
#include "schema/load.h"

enum { MAX_FILE_BYTES = 128 * 1024 * 1024, MAX_CONFIG_BYTES = 8 * 1024 * 1024 };

bool input_file_read(struct input_file *file, struct diag *diag)
{
    return file_read_text(file->path, MAX_FILE_BYTES, &file->text, diag);
}

static bool read_source(const struct inputs *inputs, struct input_file *file, size_t max_bytes,
                        struct diag *diag)
{
    return sources_read(inputs->overrides.sources, file->path, max_bytes, &file->text, diag) == VERSION_TEXT;
}

static bool download_supergraph(const struct inputs *inputs, struct diag *diag)
{
    struct version *version = download_now(inputs->download, &inputs->config->download, diag);
    return version && (sources_put(inputs->overrides.sources, inputs->supergraph.path, version) ||
                       diag_out_of_memory(diag));
}

const struct input_file *inputs_load(struct inputs *inputs, struct diag *diag)
{
    struct input_file *config_file = &inputs->config_file;
    if (config_file->path && !read_source(inputs, config_file, MAX_CONFIG_BYTES, diag))
        return config_file;
    inputs->config = config_load(buffer_str(&config_file->text), &inputs->overrides, diag);
    if (!inputs->config)
        return config_file;

    struct input_file *supergraph = &inputs->supergraph;
    if (!supergraph->path)
        return NULL;
    if ((inputs->download && !download_supergraph(inputs, diag)) ||
        !read_source(inputs, supergraph, MAX_FILE_BYTES, diag))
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
    operation_list_free(inputs->operation_list);
    buffer_free(&inputs->list_file.text);
    buffer_free(&inputs->supergraph.text);
    buffer_free(&inputs->config_file.text);
}

static const char *name_of(const struct input_file *file)
{
    if (file->name)
        return file->name;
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

void input_file_locate(const struct input_file *file, size_t offset, char place[INPUT_PLACE_BYTES])
{
    if (offset == DIAG_NO_OFFSET) {
        (void)snprintf(place, INPUT_PLACE_BYTES, "%s", name_of(file));
        return;
    }
    struct diag_position position = diag_locate(buffer_str(&file->text), offset);
    (void)snprintf(place, INPUT_PLACE_BYTES, "%s:%u:%u", name_of(file), position.line, position.column);
}

static void locate_warning(const struct inputs *inputs, struct config_warning warning,
                           char place[INPUT_PLACE_BYTES])
{
    input_file_locate(&inputs->config_file, warning.offset == DIAG_NO_OFFSET ? 0 : warning.offset, place);
}

void inputs_log_warnings(const struct inputs *inputs)
{
    VEC_EACH (warning, inputs->config->warnings) {
        char place[INPUT_PLACE_BYTES];
        locate_warning(inputs, warning, place);
        log_warn("Part of the config has no effect", LOG_TEXT("at", place),
                 LOG_STR("reason", warning.message));
    }
}

void inputs_print_warnings(const struct inputs *inputs)
{
    VEC_EACH (warning, inputs->config->warnings) {
        char place[INPUT_PLACE_BYTES];
        locate_warning(inputs, warning, place);
        (void)fprintf(stderr, "%s: warning: %.*s\n", place, STR_ARG(warning.message));
    }
}
