# Sets PLACELAB_WITH_CUDA to 1 if the CUDA driver can be built, and to 0 otherwise.
set(PLACELAB_WITH_CUDA 0)
if(PLACELAB_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12 QUIET) # Older ones have no C++20.
  endif()
  if(CMAKE_CUDA_COMPILER AND CUDAToolkit_FOUND AND TARGET CUDA::cublas)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
      # The code for 8.0 runs on 8.6 and 8.9 too. The last entry adds PTX, which the driver
      # compiles for newer cards.
      set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "Oldest first")
    endif()
    enable_language(CUDA)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake before 3.25.2 does not know it.
    set(CMAKE_CUDA_STANDARD 20)
    set(PLACELAB_WITH_CUDA 1)
  endif()
endif()
if(NOT PLACELAB_WITH_CUDA)
  message(STATUS "Building without CUDA, which needs nvcc and cuBLAS from toolkit 12 or newer")
endif()
