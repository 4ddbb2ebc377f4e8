#include "router/cli/commands.h"

#include <stdio.h>

#include "base/file.h"
#include "router/config/subgraph_list.h"

static bool save(const struct subgraph_list *list, const char *path, struct str supergraph)
{
    bool is_input = file_is_same(list->file.path, path);
    VEC_EACH (input, list->paths)
        is_input |= file_is_same(input, path);
    struct diag diag;
    if (is_input)
        (void)fprintf(stderr, "router: The output would replace %s, which is an input.\n", path);
    else if (!file_write(path, supergraph, &diag))
        (void)fprintf(stderr, "%s: %s\n", path, diag.message);
    else
        return true;
    return false;
}

static void print_problems(const struct composition *composition)
{
    struct buffer text = { 0 };
    composition_write_problems(composition, &text);
    uint32_t count = composition->errors.count + composition->unlisted_errors;
    if (count > 0)
        buffer_format(&text, "The subgraphs do not compose: %u error%s.\n", count, count == 1 ? "" : "s");
    (void)fwrite(str_bytes(buffer_str(&text)), 1, text.len, stderr);
    buffer_free(&text);
}

bool compose_command(const struct arguments *arguments, struct buffer *out)
{
    struct subgraph_list list = { .file.path = arguments->config,
                                  .flags = { arguments->subgraphs, arguments->subgraph_count },
                                  .timeout_ms = arguments->timeout_ms };
    struct composition composition = { 0 };
    bool is_json = arguments->format == EXPLAIN_JSON;
    const char *path = arguments->output && strcmp(arguments->output, "-") != 0 ? arguments->output : NULL;
    bool is_composed = subgraph_list_load(&list, &composition) &&
                       compose(list.sources.items, list.sources.count, &composition);
    if (!is_json)
        print_problems(&composition);
    bool is_saved = is_composed && (!path || save(&list, path, composition.supergraph));
    if (is_json && is_saved == is_composed)
        composition_write_json(&composition, out);
    else if (is_saved && !path)
        buffer_append(out, composition.supergraph);
    composition_free(&composition);
    subgraph_list_free(&list);
    return is_saved;
}
