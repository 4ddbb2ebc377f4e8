/* Turns the bytes that a transport has gathered into a call's outcome. */
#ifndef NET_CLIENT_ANSWER_H
#define NET_CLIENT_ANSWER_H

#include "net/client/http_call.h"
#include "net/http/parser.h"

enum { ANSWER_MAX_HEAD_BYTES = 256 * 1024, ANSWER_MAX_HEADERS = 256 };

struct answer_head {
    bool is_parsed; /* and its bytes have not moved since */
    struct http_response_head response;
    struct http_header storage[ANSWER_MAX_HEADERS];
};

/* Parses the head at the start of `input`, once it is all there; `scanner` then has its length. */
enum http_result http_answer_parse_head(struct http_head_scanner *scanner, struct str input,
                                        struct answer_head *head);

/* Each calls the call's `done`, and touches it no more. The first parses `head` if need be. */
void http_answer_deliver(struct http_call *call, struct answer_head *head, size_t max_bytes);
void http_answer_deliver_failure(struct http_call *call);

/* Each records a failure in place of what was gathered. */
void http_answer_fail(struct http_call *call, enum http_failure failure, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void http_answer_fail_too_large(struct http_call *call, size_t max_bytes);
void http_answer_fail_out_of_memory(struct http_call *call);

/* For transports whose library does the framing. Each returns false once it has recorded a failure. A status
 * starts the head anew, and the head must be ended before the body begins. */
bool http_answer_add_status(struct http_call *call, struct str status);
bool http_answer_add_to_head(struct http_call *call, struct str text);
bool http_answer_add_field(struct http_call *call, struct str name, struct str value);
bool http_answer_end_head(struct http_call *call);
bool http_answer_add_trailer(struct http_call *call, struct str name, struct str value); /* to the head */
bool http_answer_add_to_body(struct http_call *call, struct str bytes, size_t max_bytes);

/* Reads one HTTP/1.x answer in the buffer that it arrives in. Zero it for each answer. */
struct http1_reader {
    struct http_head_scanner scanner;
    struct http_chunked chunked;
    enum http_framing framing; /* with UNTIL_CLOSE, the end of the connection completes it */
    size_t end;                /* of the body in the input, as far as that is known */
    unsigned interim_count;    /* of 1xx heads */
    int status;
    bool keep_alive; /* once complete: whether the connection can take another request */
};

enum http1_progress { HTTP1_INCOMPLETE, HTTP1_COMPLETE, HTTP1_FAILED };

/* Call it whenever the call's input has grown. Once complete, the input holds only the head and the
 * decoded body. A failure is recorded in the call. `head` need not be the same each time. */
enum http1_progress http1_reader_advance(struct http1_reader *reader, struct http_call *call,
                                         size_t max_bytes, struct answer_head *head);

#endif
