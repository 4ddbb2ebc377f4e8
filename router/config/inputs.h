/* The files that the router runs on, read and loaded. These calls block. */
#ifndef ROUTER_CONFIG_INPUTS_H
#define ROUTER_CONFIG_INPUTS_H

#include "base/buffer.h"
#include "router/config/config.h"

struct poller;

/* The text is kept, so that later findings can point into it. */
struct input_file {
    const char *path; /* borrowed; NULL if there is no such file */
    struct buffer text;
    const char *name;          /* borrowed; what messages call it, if not by its path */
    struct buffer more_faults; /* an array of `struct diag`, to report after the first */
    bool is_config;
};

struct inputs {
    struct input_file supergraph, config_file;
    const struct settings_table *const *tables; /* as for `config_load` */
    struct config_overrides overrides;
    struct poller *download; /* borrowed; set if the supergraph is a URL and is yet to be downloaded */
    struct schema *schema;   /* NULL without a supergraph */
    uint64_t schema_load_ns;
    struct config *config;        /* the defaults without a config file */
    struct input_file other_file; /* the last that a feature read, so that a fault can point into it */
};

/* Set the paths, the tables, the overrides and the download, and leave the rest zero. On failure it returns
 * the file at fault, with `diag` filled, and otherwise NULL. Free the inputs either way. */
const struct input_file *inputs_load(struct inputs *inputs, struct diag *diag);
void inputs_free(struct inputs *inputs);

/* Reads `file->path` as text. The caller frees `file->text`. */
bool input_file_read(struct input_file *file, struct diag *diag);

/* Prints "file:line:column: message", and the place itself, to standard error; and then
 * the same for the file's further faults. */
void inputs_report(const struct input_file *file, const struct diag *diag);

/* Writes "file:line:column", or just the file if there is no offset. */
enum { INPUT_PLACE_BYTES = 1024 };
void input_file_locate(const struct input_file *file, size_t offset, char place[INPUT_PLACE_BYTES]);

/* The warnings of the config and the supergraph: to the log for a process that serves, and to standard error
 * for a command that ends. */
void inputs_tell_warnings(const struct inputs *inputs, bool to_log);

#endif
