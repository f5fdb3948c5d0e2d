# A library of its own, so that only multi-worker programs need MPI to start.
if(PLACELAB_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(MPI_CXX_FOUND)
  add_library(placelab_mpi STATIC mpi_workers.cc)
  target_link_libraries(placelab_mpi PUBLIC placelab MPI::MPI_CXX)
  target_include_directories(placelab_mpi PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernels>)
endif()

if(NOT PLACELAB_HARNESS)
  return()
endif()

if(MPI_CXX_FOUND)
  set(launch ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mpirun-local)
  configure_file(${PROJECT_SOURCE_DIR}/scripts/mpirun-local ${launch} COPYONLY)
  add_library(placelab_loopback MODULE loopback.cc)
  add_dependencies(placelab_mpi placelab_loopback)
  add_executable(mpi_tests mpi_workers_test.cc)
  target_link_libraries(mpi_tests PRIVATE placelab_mpi GTest::gmock GTest::gtest_main)
  placelab_optimise(mpi_tests -Og)
endif()

# mpi_test(NAME WORKERS FILTER [ctest properties...])
function(mpi_test name workers filter)
  if(MPI_CXX_FOUND)
    add_test(NAME ${name} COMMAND sh -c
      "\"$0\" ${workers} \"$1\" --gtest_brief=1 --gtest_color=no --gtest_filter='${filter}'; echo \"status $?\""
      ${launch} $<TARGET_FILE:mpi_tests>)
    set_tests_properties(${name} PROPERTIES TIMEOUT 120 ${ARGN})
  else()
    add_test(NAME ${name} COMMAND sh -c "echo 'This build has no MPI.'; exit 77")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
  set_tests_properties(${name} PROPERTIES LABELS mpi)
endfunction()

set(passed PASS_REGULAR_EXPRESSION "PASSED  . [1-9].*status 0")
foreach(workers 1 2 4)
  mpi_test(mpi_on_${workers}_workers ${workers} MpiWorkers.* ${passed})
endforeach()
mpi_test(mpi_worker_exits 3 Ending.AWorkerExits ${passed})
mpi_test(mpi_worker_is_killed 3 Ending.AWorkerIsKilled PASS_REGULAR_EXPRESSION "dying.*status [1-9]")
if(MPI_CXX_FOUND)
  # A worker's parent is the launcher.
  add_test(NAME mpi_listens_on_loopback_alone COMMAND ${launch} 1 sh -c
    "command -v ss || echo no ss; ss -Hlntup | grep \"pid=$PPID,\" | awk '{print ($5 ~ /^(127.0.0.1|.::1.):/ ? \"local\" : \"open\"), $5}'")
  set_tests_properties(mpi_listens_on_loopback_alone PROPERTIES LABELS mpi
    PASS_REGULAR_EXPRESSION "local " FAIL_REGULAR_EXPRESSION "open " SKIP_REGULAR_EXPRESSION "no ss")
endif()
