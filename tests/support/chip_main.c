/* Runs the compiled model `sample` on bare metal in QEMU, from input.bin to output.bin, and prints
 * the instruction count of the last call. QEMU's clock advances one nanosecond per instruction. */
#include <stdio.h>

#include "sample.h"

#ifdef __riscv
static uint32_t read_instruction_count(void) {
    uint32_t count;
    __asm__ volatile(".insn i 0x73, 2, %0, x0, -1022" : "=r"(count)); /* rdinstret */
    return count;
}
#else
static uint32_t read_instruction_count(void) {
    volatile uint32_t *timer = (uint32_t *)0x40000000; /* the MPS2's; it counts down at 25 MHz */
    if (!timer[0]) timer[2] = UINT32_MAX, timer[0] = 1;
    return ~timer[1] * 40;
}
#endif

int main(void) {
    static sample_state state;
    static int8_t input[SAMPLE_INPUT_SIZE], output[SAMPLE_OUTPUT_SIZE];
    FILE *input_file = fopen("input.bin", "rb"), *output_file = fopen("output.bin", "wb");
    uint32_t instruction_count = 0;
    while (fread(input, 1, sizeof input, input_file)) {
        uint32_t start_count = read_instruction_count();
        sample_invoke(&state, input, output);
        instruction_count = read_instruction_count() - start_count;
        fwrite(output, 1, sizeof output, output_file);
    }
    fclose(output_file);
    printf("%lu\n", (unsigned long)instruction_count);
    return 0;
}
