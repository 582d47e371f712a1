/* When `tutti bench` and `tutti doctor` say that encryption is what limits a link. */
#ifndef TOOLS_ENCRYPTION_H
#define TOOLS_ENCRYPTION_H

/* A share of a transfer's time. The kernel's copies take up to twice as long as the cipher, so from
 * here on it is likely the rank's core that is fully used, and not the network. */
#define ENCRYPTION_LIMITS_FROM (1.0 / 3)

#define ENCRYPTION_ADVICE "On a trusted network, set TUTTI_ENCRYPT=off."

#endif
