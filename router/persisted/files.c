#include "router/persisted/files.h"

#include <stdio.h>

#include "router/config/sources.h"
#include "router/persisted/manifest.h"

enum { MAX_FILE_BYTES = 512 * 1024 * 1024, MAX_LOGGED_PROBLEMS = 20 };

static bool read_file(struct inputs *inputs, const char *path, struct diag *diag)
{
    struct input_file *file = &inputs->list_file;
    buffer_free(&file->text);
    file->path = path;
    struct sources *sources = inputs->overrides.sources;
    enum version_kind kind = sources_read(sources, path, MAX_FILE_BYTES, &file->text, diag);
    sources_mark_as_list(sources, path);
    return kind == VERSION_TEXT;
}

static bool read_manifest(struct inputs *inputs, const char *path, struct diag *diag)
{
    return read_file(inputs, path, diag) &&
           manifest_read(inputs->operation_list, buffer_str(&inputs->list_file.text), path, diag);
}

const struct input_file *persisted_load(struct inputs *inputs, struct precompilation job, struct diag *diag)
{
    const struct config *config = inputs->config;
    if (!config->persisted.enabled)
        return NULL;
    if (config->persisted.has_safelist && config->manifests.count == 0) {
        diag_fail(
            diag, DIAG_NO_OFFSET,
            "A safelist needs persisted_queries.local_manifests, or --programs. No list is fetched from "
            "GraphOS.");
        return &inputs->config_file;
    }
    inputs->operation_list = operation_list_create();
    if (!inputs->operation_list) {
        diag_out_of_memory(diag);
        return &inputs->config_file;
    }
    VEC_EACH (path, config->manifests) {
        if (!read_manifest(inputs, path.ptr, diag))
            return &inputs->list_file;
    }
    buffer_free(&inputs->list_file.text);

    job.list = inputs->operation_list;
    job.schema = inputs->schema;
    job.supergraph = buffer_str(&inputs->supergraph.text);
    job.config = config;
    return precompile(&job, diag) ? NULL : &inputs->list_file;
}

void persisted_log(const struct operation_list *list)
{
    if (!list)
        return;
    if (list->stale_reason)
        log_warn("The saved programs do not fit, so their operations were recompiled",
                 LOG_TEXT("compiled_for", list->stale_reason));
    uint32_t logged = 0;
    VEC_EACH (document, list->documents) {
        if (document->problem.len > 0 && logged++ < MAX_LOGGED_PROBLEMS)
            log_warn("A persisted operation does not compile, and will be answered with an error",
                     LOG_TEXT("file", document->first_id->file), LOG_STR("id", document->first_id->id),
                     LOG_STR("reason", document->problem));
    }
    if (list->ids.count == 0)
        log_warn(
            "No persisted operation is listed: set persisted_queries.local_manifests, or pass --programs");
    else
        log_info("Persisted operations are ready", LOG_INT("operations", list->ids.count),
                 LOG_INT("invalid", list->problem_count), LOG_INT("programs_planned", list->planned_count),
                 LOG_INT("programs_reused", list->reused_count));
}

static void print_problem(const struct listed_document *document)
{
    struct buffer line = { 0 };
    buffer_format(&line, "%s: operation ", document->first_id->file);
    json_write_string(&line, document->first_id->id);
    struct diag_position position = document->problem_position;
    if (position.line > 0)
        buffer_format(&line, ", at %u:%u of its body", position.line, position.column);
    buffer_format(&line, ": %.*s\n", STR_ARG(document->problem));
    (void)fputs(buffer_terminate(&line) ? line.data : "Out of memory.\n", stderr);
    buffer_free(&line);
}

bool persisted_print_problems(const struct operation_list *list)
{
    if (!list || list->problem_count == 0)
        return true;
    VEC_EACH (document, list->documents) {
        if (document->problem.len > 0)
            print_problem(document);
    }
    (void)fprintf(stderr, "%u of %u persisted operations cannot be compiled.\n", list->problem_count,
                  list->documents.count);
    return false;
}
