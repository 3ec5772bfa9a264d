"""Two ways to run the CUDA kernels: on a GPU through CuPy, and on the host."""
