#include "router/config/inputs.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/utf8.h"
#include "net/client/poller.h"
#include "router/config/input_store.h"
#include "schema/schema.h"

enum { MAX_FILE_BYTES = 128 * 1024 * 1024, MAX_CONFIG_BYTES = 8 * 1024 * 1024 };

bool input_file_read(struct input_file *file, struct diag *diag)
{
    return file_read_text(file->path, MAX_FILE_BYTES, &file->text, diag);
}

static bool download_supergraph(const struct inputs *inputs, struct diag *diag)
{
    struct buffer bytes = { 0 };
    inputs->download->settings = &inputs->config->download;
    bool is_offered = poller_read_now(inputs->download, &bytes, diag) &&
                      input_store_put(inputs->overrides.store, inputs->supergraph.path, &bytes, diag);
    buffer_free(&bytes);
    return is_offered;
}

const struct input_file *inputs_load(struct inputs *inputs, struct diag *diag)
{
    struct input_store *store = inputs->overrides.store;
    struct input_file *config_file = &inputs->config_file;
    config_file->is_config = true;
    if (config_file->path && input_store_read(store, config_file->path, MAX_CONFIG_BYTES, &config_file->text,
                                              diag) != VERSION_TEXT)
        return config_file;
    struct config_overrides overrides = inputs->overrides;
    overrides.more_faults = &config_file->more_faults;
    inputs->config = config_load(buffer_str(&config_file->text), inputs->tables, &overrides, diag);
    if (!inputs->config)
        return config_file;

    struct input_file *supergraph = &inputs->supergraph;
    if (!supergraph->path)
        return NULL;
    if ((inputs->download && !download_supergraph(inputs, diag)) ||
        input_store_read(store, supergraph->path, MAX_FILE_BYTES, &supergraph->text, diag) != VERSION_TEXT)
        return supergraph;
    uint64_t start_ns = clock_now_ns();
    inputs->schema = schema_load(buffer_str(&supergraph->text), diag);
    inputs->schema_load_ns = clock_now_ns() - start_ns;
    if (!inputs->schema)
        return supergraph;
    return config_cross_check(inputs->config, inputs->schema, diag, &config_file->more_faults) ? NULL
                                                                                               : config_file;
}

void inputs_free(struct inputs *inputs)
{
    schema_free(inputs->schema);
    config_free(inputs->config);
    buffer_free(&inputs->other_file.text);
    buffer_free(&inputs->supergraph.text);
    buffer_free(&inputs->config_file.text);
    buffer_free(&inputs->config_file.more_faults);
}

static const char *name_of(const struct input_file *file)
{
    if (file->name)
        return file->name;
    if (!file->path)
        return "<default config>";
    return strcmp(file->path, "-") == 0 ? "<stdin>" : file->path;
}

/* By indentation alone, since the text may not be valid YAML. */
static bool is_in_plugins(struct str text, size_t offset)
{
    const struct str key = STR("plugins");
    size_t plugins_indent = SIZE_MAX;
    for (struct str rest = text; rest.len > 0 && (size_t)(rest.ptr - text.ptr) <= offset;) {
        struct str line = str_cut(&rest, '\n'), content = str_trim(line);
        size_t indent = (size_t)(content.ptr - line.ptr);
        if (content.len > 0 && content.ptr[0] != '#' && content.ptr[0] != '\r' && indent <= plugins_indent)
            plugins_indent = memmem(line.ptr, line.len, key.ptr, key.len) ? indent : SIZE_MAX;
    }
    return plugins_indent != SIZE_MAX;
}

/* A plugin's lines are not shown, since they may hold its key, even under a misspelt name. */
static void render(const struct input_file *file, const struct diag *diag, struct buffer *report)
{
    if (file->is_config && diag->offset != DIAG_NO_OFFSET &&
        is_in_plugins(buffer_str(&file->text), diag->offset)) {
        char place[INPUT_PLACE_BYTES];
        input_file_locate(file, diag->offset, place);
        buffer_format(report, "%s: %s\n", place, diag->message);
    } else {
        diag_render(diag, name_of(file), buffer_str(&file->text), report);
    }
}

void inputs_report(const struct input_file *file, const struct diag *diag)
{
    struct buffer report = { 0 };
    render(file, diag, &report);
    for (size_t at = 0; at < file->more_faults.len; at += sizeof *diag) {
        struct diag further;
        memcpy(&further, file->more_faults.data + at, sizeof further);
        render(file, &further, &report);
    }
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

static void print_warning(const char *place, struct str message)
{
    struct buffer line = { 0 };
    buffer_format(&line, "%s: warning: ", place);
    utf8_write_printable(&line, message);
    (void)fprintf(stderr, "%.*s\n", STR_ARG(buffer_str(&line)));
    buffer_free(&line);
}

/* Logs it under `title`, or prints it if that is NULL. */
static void tell_warning(const char *title, const struct input_file *file, size_t offset, struct str message)
{
    char place[INPUT_PLACE_BYTES];
    input_file_locate(file, offset, place);
    if (!title)
        print_warning(place, message);
    else if (log_is_enabled(LOG_LEVEL_WARN))
        log_write(LOG_LEVEL_WARN, NULL, title,
                  (struct log_field[]){ LOG_TEXT("at", place), LOG_STR("reason", message) }, 2);
}

void inputs_tell_warnings(const struct inputs *inputs, bool to_log)
{
    VEC_EACH (warning, inputs->config->warnings) {
        const char *title =
            warning.is_move ? "A key of the config has moved" : "Part of the config has no effect";
        tell_warning(to_log ? title : NULL, &inputs->config_file,
                     warning.offset == DIAG_NO_OFFSET ? 0 : warning.offset, warning.message);
    }
    if (inputs->schema)
        VEC_EACH (warning, inputs->schema->warnings)
            tell_warning(to_log ? "Part of the supergraph is doubtful" : NULL, &inputs->supergraph,
                         warning.offset, warning.message);
}
