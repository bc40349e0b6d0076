/* Marks what libtilemint.so exports. */
#ifndef TILEMINT_EXPORT_H
#define TILEMINT_EXPORT_H

#define TILEMINT_API __attribute__((visibility("default")))

#endif
