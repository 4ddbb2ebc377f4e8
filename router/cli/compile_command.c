#include "router/cli/commands.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "router/features/persisted/formats.h"
#include "router/features/persisted/precompile.h"
#include "router/features/persisted/settings.h"

enum { PROGRESS_INTERVAL_MS = 50 };

static bool show_progress(void *context, uint32_t done, uint32_t count)
{
    uint64_t *next_ms = context;
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms >= *next_ms || done + 1 == count) {
        (void)fprintf(stderr, "\rCompiling %u/%u", done + 1, count);
        *next_ms = now_ms + PROGRESS_INTERVAL_MS;
    }
    return true;
}

bool compile_manifests(struct inputs *inputs, bool shows_progress, struct operation_list **list)
{
    uint64_t next_ms = 0;
    const struct precompilation job = { .on_progress = shows_progress ? show_progress : NULL,
                                        .context = &next_ms };
    struct diag diag;
    const struct input_file *faulty = persisted_load(inputs, job, list, &diag);
    if (next_ms > 0)
        (void)fputc('\n', stderr);
    if (faulty)
        inputs_report(faulty, &diag);
    return !faulty && persisted_print_problems(*list);
}

static bool is_input(const struct inputs *inputs, const char *path)
{
    VEC_EACH (manifest, persisted_manifests(inputs)) {
        if (file_is_same(manifest.ptr, path))
            return true;
    }
    return file_is_same(inputs->supergraph.path, path) || file_is_same(inputs->config_file.path, path);
}

static bool save(const struct operation_list *list, const char *path, struct buffer *out)
{
    struct buffer file = { 0 };
    struct diag diag;
    uint32_t count = saved_write(list, &file);
    bool is_saved = file.failed ? diag_out_of_memory(&diag) : file_write(path, buffer_str(&file), &diag);
    buffer_free(&file);
    uint32_t left_out = list->planned_count + list->reused_count - count;
    if (is_saved && left_out > 0)
        (void)fprintf(
            stderr, "%s: warning: %u programs are too deep to save, and will be planned when it is loaded.\n",
            path, left_out);
    if (!is_saved)
        (void)fprintf(stderr, "%s: %s\n", path, diag.message);
    else if (!file_is_stream(path))
        buffer_format(out, "Compiled %u operation%s into %u program%s: %s\n", list->ids.count,
                      list->ids.count == 1 ? "" : "s", count, count == 1 ? "" : "s", path);
    return is_saved;
}

bool compile_command(const struct arguments *arguments, struct inputs *inputs, struct buffer *out)
{
    if (persisted_manifests(inputs).count == 0 && !persisted_flags.programs_path) {
        (void)fputs("router: Nothing to compile: pass --manifest FILE, or a config that has manifests.\n",
                    stderr);
        return false;
    }
    if (is_input(inputs, arguments->output)) {
        (void)fprintf(stderr, "router: The output would replace %s, which is an input.\n", arguments->output);
        return false;
    }
    struct operation_list *list = NULL;
    bool is_saved =
        compile_manifests(inputs, isatty(STDERR_FILENO), &list) && save(list, arguments->output, out);
    operation_list_free(list);
    return is_saved;
}
