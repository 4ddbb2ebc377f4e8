/* Reads multipart/form-data (RFC 7578) as its bytes arrive. It allocates nothing, and what it finds borrows
 * from the input. */
#ifndef ROUTER_FEATURES_UPLOADS_MULTIPART_H
#define ROUTER_FEATURES_UPLOADS_MULTIPART_H

#include "base/buffer.h"

enum { MULTIPART_MAX_BOUNDARY_BYTES = 70, MULTIPART_MAX_HEAD_BYTES = 8 * 1024 };

/* Values are as they were written, but for the quotes around them. `ptr` is NULL if there is none. */
struct multipart_head {
    struct str name, filename, content_type;
};

enum multipart_state {
    MULTIPART_AT_START,    /* -> IN_PREAMBLE, AT_HEAD */
    MULTIPART_IN_PREAMBLE, /* -> AT_HEAD */
    MULTIPART_AT_HEAD,     /* just after a delimiter -> IN_CONTENT, IN_EPILOGUE */
    MULTIPART_IN_CONTENT,  /* -> AT_HEAD */
    MULTIPART_IN_EPILOGUE, /* a whole form has been read */
};

struct multipart {
    enum multipart_state state;
    char delimiter[sizeof "\r\n--" + MULTIPART_MAX_BOUNDARY_BYTES];
    size_t delimiter_length;

    /* What the last event was about. */
    struct multipart_head head;
    struct str content;
    const char *fault; /* a clause with no full stop */
};

enum multipart_event {
    MULTIPART_NEEDS_INPUT, /* at most MULTIPART_MAX_HEAD_BYTES are left, to be offered again with more */
    MULTIPART_HEAD,
    MULTIPART_CONTENT,
    MULTIPART_PART_END,
    MULTIPART_FAULT,
};

/* False if the Content-Type has no usable boundary. */
bool multipart_start(struct multipart *reader, struct str content_type);

/* Takes what it has read off `input`. */
enum multipart_event multipart_next(struct multipart *reader, struct str *input);

/* Appends a head, with its blank line, from which every server reads the same name. The name is a token, and
 * the other two are as a reader gave them. */
void multipart_write_head(struct buffer *out, struct multipart_head head);

#endif
