#include "Arduino.h"

int main() {
    for (setup();;) loop(); /* the sensor exits at the end of its input */
}
