/* One request by the GraphQL multipart request specification: the parts "operations" and "map", then files.
 *
 * The first two make an ordinary JSON request, with a placeholder for each file. The files stay in the socket
 * until that has passed every check, and are all on disk before it runs. A fetch whose variables have a
 * placeholder then goes out as a form of its own, wherever the planner has moved the value.
 *
 * Ownership: an upload lives in its response's arena, and may outlive its generation.
 * Threads:   that of the worker. */
#ifndef ROUTER_FEATURES_UPLOADS_UPLOAD_H
#define ROUTER_FEATURES_UPLOADS_UPLOAD_H

#include "base/vec.h"
#include "router/core/fetch.h"
#include "router/features/uploads/multipart.h"
#include "router/features/uploads/spool.h"

#define MULTIPART_KEY "preview_file_uploads.protocols.multipart."
#define CODE_CANNOT_STREAM "FILE_UPLOADS_OPERATION_CANNOT_STREAM"
#define CODE_TOO_MANY_FILES "FILE_UPLOADS_LIMITS_MAX_FILES_EXCEEDED"

struct upload_limits {
    uint32_t max_files;
    uint64_t max_file_bytes, max_overhead_bytes, quota_bytes;
    uint32_t operations_timeout_ms; /* 0 for that of any body */
};

struct upload_file {
    struct str name;         /* of the client's part */
    struct str head;         /* of the part that subgraphs get; `ptr` is NULL until the client's has begun */
    uint64_t offset, length; /* in the spool */
};

struct upload_failure {
    int status; /* 0 for that of a request error */
    const char *code;
    char message[512];
};

enum upload_state {
    UPLOAD_OPERATIONS, /*                              -> MAP, FAILED */
    UPLOAD_MAP,        /*                              -> PAUSED, FAILED */
    UPLOAD_PAUSED,     /* no request wants the files   -> FILES */
    UPLOAD_FILES,      /*                              -> STORED, FAILED */
    UPLOAD_STORED,
    UPLOAD_FAILED,
};

enum { UPLOAD_TOKEN_LENGTH = 32 };

struct upload {
    struct response *response;
    struct request_host *host;
    struct upload_limits limits;
    size_t max_operations_bytes;
    uint32_t body_timeout_ms;
    enum upload_state state;
    struct upload_failure failure;

    /* Both are random, so that no client can write them. */
    char marker[UPLOAD_TOKEN_LENGTH];   /* a placeholder is this, and then the file's index */
    char boundary[UPLOAD_TOKEN_LENGTH]; /* of the forms that subgraphs get */
    struct upload_file *files;
    uint32_t file_count;
    struct spool *spool;
    struct list waiters; /* requests, of which a batch has several */

    struct multipart reader;
    struct buffer input, operations, map;
    struct upload_file *file; /* that is arriving; NULL for a part that the map does not name */
    uint32_t part_count;      /* after the map */
    uint64_t overhead_bytes;
    uint64_t fresh_bytes; /* since the timer was armed */
    uint64_t written_ms;  /* when the last write began */
    struct timer timer;
};

/* A request that waits for the files. Its task runs once they are stored, or have failed. */
struct upload_waiter {
    struct list_link link;
    struct loop_task task;
};

extern struct feature uploads_feature;

/* NULL unless the response, which may be NULL, is to a form. */
static inline struct upload *upload_of(const struct response *response)
{
    return response ? response->states[uploads_feature.index] : NULL;
}

/* Records the failure, and returns false. */
bool upload_fail(struct upload *upload, int status, const char *code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
bool upload_fail_for_memory(struct upload *upload);

/* receive.c: from the client. */

/* For one that has the members up to `body_timeout_ms`. Takes over the response, and in time serves it as
 * GraphQL. */
void upload_start(struct upload *upload);
/* For one that is paused. It may be stored, or have failed, on return. */
void upload_receive_files(struct upload *upload, struct str directory);
void upload_end(struct upload *upload);

/* placeholders.c: into the operations, and out of a fetch. */

/* Lists the files, and appends the operations with their placeholders. False if the upload has failed. */
bool placeholders_insert(struct upload *upload, uint32_t max_depth, struct buffer *json);

/* Where a fetch's variables have a file. */
struct file_use {
    uint32_t file;
    struct str path; /* as in a map */
};

struct form_plan {
    struct str operations;
    VEC(struct file_use) uses;
};

/* Reads the body of a fetch, whose `operations` have null for each placeholder. False if memory ran out. */
bool placeholders_extract(const struct upload *upload, struct str body, struct arena *arena,
                          struct form_plan *plan);

/* forward.c: to a subgraph. */

/* Makes it a form if it has a placeholder. False if memory ran out. Either way, the caller releases its
 * source. */
bool upload_forward(const struct upload *upload, struct outgoing *outgoing, struct arena *arena);

#endif
