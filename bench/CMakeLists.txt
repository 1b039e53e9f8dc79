# Each <name>_bench.cc is one program, which `./dev bench <name>` runs with no arguments.
