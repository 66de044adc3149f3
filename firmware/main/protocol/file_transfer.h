/* Request handlers that read the SD card and never modify it. `argument` is "NUMBER PATH". */
#ifndef FILE_TRANSFER_H
#define FILE_TRANSFER_H

/* Responds with as many entries of directory PATH as fit, from index NUMBER on, one to a line.
 * The name of a subdirectory ends in a slash. A missing directory gives an empty list. */
const char *file_transfer_handle_list(const char *argument);

/* Responds with as many bytes of file PATH as fit, from offset NUMBER on. */
const char *file_transfer_handle_read(const char *argument);

#endif
