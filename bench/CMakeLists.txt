find_package(benchmark CONFIG REQUIRED)

graftwork_add_program(kernel_bench kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE benchmark::benchmark)
graftwork_add_program(network_bench network_bench.cpp)
