"""oczy's own Q8_0 matrix product and attention for llama.cpp, in C, compiled at first use."""
