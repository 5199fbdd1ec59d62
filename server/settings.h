/* All that an operator can set on the daemon. */
#ifndef GRAPHKILN_SERVER_SETTINGS_H
#define GRAPHKILN_SERVER_SETTINGS_H

#include "api/api.h"
#include "server/engine.h"
#include "server/log.h"

#define DEFAULT_DATABASE "graphkiln.db"

typedef struct Settings {
    const char *listen;
    const char *database;
    int64_t max_store;
    LogLevel log_level;
    double stop_seconds;

    const char *token_file;
    const char *read_token_file;
    const char *tls_certificate;
    const char *tls_key;

    int64_t max_json_body;
    int64_t max_binary_body;
    int64_t spool_above;
    int64_t max_connections;
    double header_seconds;
    double keep_alive_seconds;
    int64_t min_transfer_rate;

    ServiceConfig service;
    EngineSettings engine;
} Settings;

Settings settings_defaults(void);

enum {
    SETTINGS_GROUPS = 6
};

/* Fills in the groups of flags that set `settings`, and the empty one that ends them. */
void settings_flags(Settings *settings, FlagGroup groups[SETTINGS_GROUPS]);

#endif
