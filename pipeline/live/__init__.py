"""`tinyml detect --microphone`: runs a task's exported C on an audio input of the host."""
