/* The Wi-Fi access point. Its SSID and password are generated and saved at the first boot. */
#ifndef ACCESS_POINT_H
#define ACCESS_POINT_H

#include <stdbool.h>

/* Call this first. Generates new credentials if the flash has none, and returns false if it cannot
 * be read. */
bool access_point_load_credentials(void);

/* Saves the credentials unless they are in flash already, and returns whether they are now. */
bool access_point_save_credentials(void);

/* Starts the access point and the HTTP server, and prints the credentials. Returns an error
 * message, or NULL on success. */
const char *access_point_start_server(void);

/* Prints the SSID, password and URL. The password is shown only on the serial port. */
void access_point_print_credentials(void);

#endif
