/* A post that mentions the bot. */
#ifndef MENTION_H
#define MENTION_H

#include <stdint.h>

typedef struct {
    char uri[340], cid[100];
} post_reference;

typedef struct {
    post_reference post;
    post_reference root; /* the first post of the thread, which may be `post` */
    int64_t time_ms;     /* indexedAt, as Unix time */
    uint32_t author_crc; /* CRC-32 of the author's DID */
    char prompt[512];    /* from reply_build_prompt() */
} post_mention;

#endif
