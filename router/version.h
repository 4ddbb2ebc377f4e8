#ifndef ROUTER_VERSION_H
#define ROUTER_VERSION_H

#define ROUTER_VERSION "0.2.0"

#endif
