/* The table of settings as Markdown: the page docs/settings.md. */
#ifndef ROUTER_CONFIG_REFERENCE_H
#define ROUTER_CONFIG_REFERENCE_H

struct buffer;

void config_write_reference(struct buffer *out);

#endif
