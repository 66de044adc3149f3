# CRC-32, base64, UTF-8 and a lock-free queue, in C99 with no dependencies.
idf_component_register(SRC_DIRS src INCLUDE_DIRS include)
