/* Generates the text of a reply. */
#ifndef REPLY_GENERATOR_H
#define REPLY_GENERATOR_H

#include <stdbool.h>
#include <stddef.h>

/* Writes `post_text`, without its @handles, to `prompt` as one line that ends with a newline, so
 * that the model generates the next line. Words that do not fit in `capacity` bytes are omitted. */
void reply_build_prompt(const char *post_text, char *prompt, size_t capacity);

/* `prompt` must stay valid until the reply is complete. */
void reply_start_generation(const char *prompt);

/* Runs one forward pass. Returns false when the reply is complete. */
bool reply_generate_token(void);

/* Returns the generated text without the prompt, as one line within a post's limits. It is "" if
 * the model generated nothing. */
const char *reply_get_text(void);

#endif
