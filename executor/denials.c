#include "executor/denials.h"

void denials_write_list(const struct program *program, const struct execution_options *options,
                        struct buffer *out)
{
    size_t start = out->len;
    buffer_append_char(out, '[');
    for (uint32_t i = 0; i < program->denials.count; i++) {
        if ((options->max_errors > 0 && i == options->max_errors) ||
            (options->max_response_bytes > 0 && i > 0 && out->len - start > options->max_response_bytes / 2))
            break;
        buffer_append(out, i > 0 ? STR(",") : STR(""));
        buffer_append(out, STR("{\"message\":" DENIAL_MESSAGE ",\"path\":"));
        buffer_append(out, program_str(program, program->denials.items[i]));
        buffer_append(out, STR(",\"extensions\":" DENIAL_EXTENSIONS "}"));
    }
    buffer_append_char(out, ']');
}
