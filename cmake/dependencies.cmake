# What the library itself needs. The program, tests and benchmarks find their own.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Through pkg-config, since Debian's CMake file for it names programs from other packages.
find_package(PkgConfig REQUIRED)
pkg_check_modules(nestrnn_zip REQUIRED IMPORTED_TARGET libzip)
