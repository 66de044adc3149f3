# The display, the buttons and the serial console, in C99 on top of board.h.
idf_component_register(SRC_DIRS src INCLUDE_DIRS include REQUIRES board PRIV_REQUIRES common)
