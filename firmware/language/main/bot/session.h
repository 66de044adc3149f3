/* The authenticated session. The password is sent only if there is no valid refresh token. */
#ifndef SESSION_H
#define SESSION_H

#include "account.h"
#include "xrpc.h"

/* The account's DID. It is valid while the session is open. */
extern char session_did[DID_BYTES];

/* The error for a token that expired normally, which needs no backoff. Compare it by address. */
extern const char SESSION_EXPIRED[];

bool session_is_open(void);

/* Returns the earliest Unix time at which session_request_tokens() may be called. */
int64_t session_get_next_login_ms(void);

/* Opens the session with the refresh token, or with the password if there is no token. Returns an
 * error message, or NULL on success. */
const char *session_request_tokens(void);

/* Returns the error that blocks further logins until session_reset_state(), or NULL. */
const char *session_get_login_error(void);
void session_reset_state(void);

/* Sends `request` to the PDS, with the access token. A rejected token closes the session. */
const char *session_send_request(xrpc_request request);

#endif
