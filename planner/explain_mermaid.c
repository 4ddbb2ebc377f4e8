#include "planner/explain_mermaid.h"

#include "base/buffer.h"
#include "planner/explain_reasons.h"

static bool is_word_character(struct str text, size_t index)
{
    char c = index < text.len ? str_lower_char(text.ptr[index]) : ' ';
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c & 0x80);
}

/* A label is read as HTML and as Markdown, so all punctuation that could mean something is an entity. */
static void write_text(struct buffer *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        bool is_within_word = c == '_' && is_word_character(text, i - 1) && is_word_character(text, i + 1);
        if (is_word_character(text, i) || is_within_word || (c && strchr(" .,-{}[]", c)))
            buffer_append_char(out, c);
        else
            buffer_format(out, "#%d;", c);
    }
}

static void write_reason(struct buffer *out, const struct reason *reason)
{
    buffer_append(out, STR("<br/>"));
    write_text(out, reason->type);
    buffer_append(out, STR(" {"));
    VEC_EACH (field, reason->fields) {
        buffer_append_char(out, ' ');
        write_text(out, field.name);
    }
    buffer_append(out, STR(" }"));
    if (reason->path.len > 0) {
        buffer_append(out, STR(" at "));
        write_text(out, reason->path);
    }
}

static void write_edge(struct buffer *out, uint32_t from, uint32_t to, const struct fetch_reasons *reasons)
{
    static const char *const uses[] = {
        [INPUT_KEY] = "key", [INPUT_REQUIRES] = "requires", [INPUT_CONTEXT] = "context"
    };
    bool has_label = false;
    buffer_format(out, "  fetch%u -->", from + 1);
    VEC_EACH (input, reasons->inputs) {
        if (input.from != from)
            continue;
        buffer_format(out, "%s%s ", has_label ? "<br/>" : "|\"", uses[input.use]);
        write_text(out, input.field);
        has_label = true;
    }
    buffer_format(out, "%s fetch%u\n", has_label ? "\"|" : "", to + 1);
}

void explain_mermaid(const struct program *program, const struct fetch_reasons *reasons, struct buffer *out)
{
    buffer_append(out, STR("flowchart TD\n"));
    if (program->fetches.count == 0)
        buffer_append(out, STR("  router[\"No fetches. The router answers this itself.\"]\n"));
    VEC_EACH (fetch, program->fetches) {
        buffer_format(out, "  fetch%u[\"Fetch %u, <b>", fetch_index + 1, fetch_index + 1);
        write_text(out, program_str(program, fetch.subgraph_name));
        buffer_append(out, STR("</b>"));
        if (program_fetch_is_deferred(program, fetch_index))
            buffer_append(out, STR(", deferred"));
        if (fetch.rescues != PROGRAM_NONE)
            buffer_format(out, "<br/>only for objects that %u leaves out", fetch.rescues + 1);
        VEC_EACH (reason, reasons[fetch_index].reasons)
            write_reason(out, &reason);
        buffer_append(out, STR("\"]\n"));
    }
    VEC_EACH (fetch, program->fetches) {
        for (uint32_t i = 0; i < fetch.dependents.count; i++) {
            uint32_t dependent = program->indexes.items[fetch.dependents.first + i];
            write_edge(out, fetch_index, dependent, &reasons[dependent]);
        }
    }
}
