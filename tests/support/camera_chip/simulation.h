/* What the simulated ESP-IDF components share. The program's files are in its working directory. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include "idf.h"

/* The test injects a fault by writing a number to the file faults/NAME. This returns that number,
 * or LONG_MAX if there is no such file. */
long fault_read_limit(const char *name);

/* Subtracts `count` from the fault's number. Returns false if that was less than `count`, and then
 * sets `*count` to it. */
bool fault_consume_limit(const char *name, size_t *count);

/* Returns ESP_ERR_NO_MEM if a fault has the name of `function`, else ESP_OK. */
esp_err_t fault_get_result(const char *function);

/* Binds the HTTP server's socket to `port` on the loopback interface. 0 selects any port. */
void httpd_bind_loopback(int port);

#endif
