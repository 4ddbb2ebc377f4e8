#include "router/features/uploads/multipart.h"

#include <sys/param.h>

#include "net/http/headers.h"

/* The length of the input if it is not there. */
static size_t find(struct str input, struct str wanted)
{
    const char *at = memmem(str_bytes(input), input.len, wanted.ptr, wanted.len);
    return at ? (size_t)(at - input.ptr) : input.len;
}

/* Older clients write a quote as \", while browsers write %22 and leave a backslash alone, even a last one.
 */
static bool take_quoted(struct str *rest, struct str *value)
{
    str_take(rest, 1);
    for (size_t i = 0; i < rest->len; i++) {
        if (rest->ptr[i] != '"')
            continue;
        if (i == 0 || rest->ptr[i - 1] != '\\' || !memchr(rest->ptr + i + 1, '"', rest->len - i - 1)) {
            *value = str_take(rest, i);
            str_take(rest, 1);
            return str_trim(str_cut(rest, ';')).len == 0;
        }
    }
    return false;
}

/* parameters = *( name "=" ( token / quoted ) ";" ). False if they are malformed, or have `wanted` twice. */
static bool find_parameter(struct str parameters, struct str wanted, struct str *found)
{
    *found = (struct str){ 0 };
    while (str_trim(parameters).len > 0) {
        struct str name = str_trim(str_cut(&parameters, '='));
        struct str value;
        parameters = str_trim(parameters);
        if (!str_starts_with(parameters, STR("\"")))
            value = str_trim(str_cut(&parameters, ';'));
        else if (!take_quoted(&parameters, &value))
            return false;
        bool is_wanted = str_equal_ignoring_case(name, wanted);
        if (!http_is_token(name) || (is_wanted && found->ptr))
            return false;
        if (is_wanted)
            *found = value;
    }
    return true;
}

bool multipart_start(struct multipart *reader, struct str content_type)
{
    struct str boundary;
    str_cut(&content_type, ';');
    if (!find_parameter(content_type, STR("boundary"), &boundary) || boundary.len == 0 ||
        boundary.len > MULTIPART_MAX_BOUNDARY_BYTES)
        return false;
    *reader = (struct multipart){ .delimiter = "\r\n--" };
    reader->delimiter_length = (size_t)(str_copy(strchr(reader->delimiter, 0), boundary) - reader->delimiter);
    return true;
}

/* Returns the fault, or NULL. Each line ends in CR LF. */
static const char *parse_head(struct str lines, struct multipart_head *head)
{
    struct str disposition = { 0 };
    *head = (struct multipart_head){ 0 };
    while (lines.len > 0) {
        struct str value = str_take(&lines, find(lines, STR("\r\n")));
        str_take(&lines, 2);
        if (!memchr(value.ptr, ':', value.len) || !http_is_field_value(value))
            return "a part has a malformed header";
        struct str name = str_cut(&value, ':');
        struct str *known = http_word_is(name, STR("content-disposition")) ? &disposition
                            : http_word_is(name, STR("content-type"))      ? &head->content_type
                                                                           : NULL;
        if (!http_is_token(name) || (known && known->ptr))
            return "a part has a malformed or repeated header";
        if (known)
            *known = str_trim(value);
        /* The content goes on as it is, and without this header. */
        if (http_word_is(name, STR("content-transfer-encoding")) &&
            (http_word_is(str_trim(value), STR("base64")) ||
             http_word_is(str_trim(value), STR("quoted-printable"))))
            return "a part has a Content-Transfer-Encoding";
    }
    bool is_named = http_word_is(str_trim(str_cut(&disposition, ';')), STR("form-data")) &&
                    find_parameter(disposition, STR("name"), &head->name) && head->name.ptr &&
                    find_parameter(disposition, STR("filename"), &head->filename);
    return is_named ? NULL : "a part needs a Content-Disposition of form-data with one name";
}

/* After a delimiter: "--" / ( *WSP CRLF *( header CRLF ) CRLF ) */
static enum multipart_event read_head(struct multipart *reader, struct str *input)
{
    if (str_starts_with(*input, STR("--"))) {
        reader->state = MULTIPART_IN_EPILOGUE;
        str_take(input, input->len);
        return MULTIPART_NEEDS_INPUT;
    }
    struct str window = { input->ptr, MIN(input->len, MULTIPART_MAX_HEAD_BYTES) };
    size_t length = find(window, STR("\r\n\r\n"));
    if (length == window.len) {
        reader->fault = "the headers of a part are too large";
        return window.len < MULTIPART_MAX_HEAD_BYTES ? MULTIPART_NEEDS_INPUT : MULTIPART_FAULT;
    }
    struct str lines = str_take(input, length + 2);
    struct str padding = str_take(&lines, find(lines, STR("\r\n")));
    str_take(input, 2);
    str_take(&lines, 2);
    reader->fault =
        str_trim(padding).len > 0 ? "a boundary is followed by other text" : parse_head(lines, &reader->head);
    reader->state = MULTIPART_IN_CONTENT;
    return reader->fault ? MULTIPART_FAULT : MULTIPART_HEAD;
}

/* Takes what is surely not a part of the delimiter. */
static struct str take_until(struct str *input, struct str delimiter)
{
    size_t length = find(*input, delimiter);
    return str_take(input, length < input->len ? length : input->len - MIN(input->len, delimiter.len - 1));
}

enum multipart_event multipart_next(struct multipart *reader, struct str *input)
{
    const struct str delimiter = { reader->delimiter, reader->delimiter_length };
    const struct str first = { delimiter.ptr + 2, delimiter.len - 2 };
    for (;;) {
        switch (reader->state) {
        case MULTIPART_AT_START:
            if (input->len < first.len)
                return MULTIPART_NEEDS_INPUT;
            reader->state = str_starts_with(*input, first) ? MULTIPART_AT_HEAD : MULTIPART_IN_PREAMBLE;
            str_take(input, reader->state == MULTIPART_AT_HEAD ? first.len : 0);
            break;
        case MULTIPART_IN_PREAMBLE:
            take_until(input, delimiter);
            if (input->len < delimiter.len)
                return MULTIPART_NEEDS_INPUT;
            str_take(input, delimiter.len);
            reader->state = MULTIPART_AT_HEAD;
            break;
        case MULTIPART_AT_HEAD:
            return read_head(reader, input);
        case MULTIPART_IN_CONTENT:
            reader->content = take_until(input, delimiter);
            if (reader->content.len > 0)
                return MULTIPART_CONTENT;
            if (input->len < delimiter.len)
                return MULTIPART_NEEDS_INPUT;
            str_take(input, delimiter.len);
            reader->state = MULTIPART_AT_HEAD;
            return MULTIPART_PART_END;
        case MULTIPART_IN_EPILOGUE:
            str_take(input, input->len);
            return MULTIPART_NEEDS_INPUT;
        }
    }
}

static bool ends_with_name(struct str text)
{
    text = str_trim(text);
    text.len -= str_ends_with(text, STR("*"));
    const struct str name = STR("name");
    return text.len >= name.len &&
           http_word_is((struct str){ text.ptr + text.len - name.len, name.len }, name);
}

/* Rack and Plack search a whole head for "name=", even within quotes. A file could then pose as the part
 * "operations", which the router has never judged. */
static void write_value(struct buffer *out, struct str value, bool is_quoted)
{
    for (size_t i = 0; i < value.len; i++) {
        if (is_quoted && value.ptr[i] == '\\' && i + 1 < value.len && value.ptr[i + 1] == '"')
            i++;
        char c = value.ptr[i];
        if ((is_quoted && (c == '"' || c == '\\')) ||
            (c == '=' && ends_with_name((struct str){ value.ptr, i })))
            buffer_format(out, "%%%02X", c);
        else
            buffer_append_char(out, c);
    }
}

void multipart_write_head(struct buffer *out, struct multipart_head head)
{
    buffer_format(out, "Content-Disposition: form-data; name=\"%.*s\"; filename=\"", STR_ARG(head.name));
    /* Without a file name, Rack and Plack take the part for text. Browsers use this one. */
    write_value(out, head.filename.len > 0 ? head.filename : STR("blob"), true);
    buffer_append(out, STR("\"\r\nContent-Type: "));
    write_value(out, head.content_type.len > 0 ? head.content_type : STR("application/octet-stream"), false);
    buffer_append(out, STR("\r\n\r\n"));
}
