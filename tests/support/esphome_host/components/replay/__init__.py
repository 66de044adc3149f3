"""An ESPHome component that drives a program on the host from a script. See replay.h."""
