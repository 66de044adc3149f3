/* Command-line options of the bot's host build. */
#ifndef BOT_OPTIONS_H
#define BOT_OPTIONS_H

typedef struct {
    const char *store_directory;
    const char *ca_bundle_path; /* root certificates that replace the system's, or NULL */
    double epoch_s;             /* Unix time at which a simulated clock starts; 0 for real time */
} bot_host_options;

extern bot_host_options bot_options;

#endif
