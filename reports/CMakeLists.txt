# scripts/setup installs the report's packages for the system's Python, which PATH may not name.
set(PLACELAB_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python with matplotlib, Jinja2 and pytest")
add_test(NAME report COMMAND ${PLACELAB_PYTHON} -B -m pytest -q -p no:cacheprovider
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(report PROPERTIES LABELS report)
