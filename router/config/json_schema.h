/* The table of settings as a JSON Schema (draft 7), for editors. */
#ifndef ROUTER_CONFIG_JSON_SCHEMA_H
#define ROUTER_CONFIG_JSON_SCHEMA_H

struct buffer;

/* Sets `out->failed` if memory runs out. */
void config_write_json_schema(struct buffer *out);

#endif
